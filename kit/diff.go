package kit

import (
	"slices"

	"github.com/sbx/sbx/internal/plaintext"
)

// What a [Change] can let a kit newly do.
const (
	// RiskReach is a new host or port, or a deny rule that is gone.
	RiskReach = "reach"
	// RiskRead is a new credential, or a new place to send one.
	RiskRead = "read"
	// RiskRun is a new command, file, variable, image, build or privilege.
	RiskRun = "run"
)

// Change is one difference between two plans.
type Change struct {
	// Sign is "+" for added, "-" for removed and "~" for changed.
	Sign string `json:"sign"`
	// Area is kit, argument, license, image, build, command, privilege,
	// resources, variable, network, credential, port, volume, file, install,
	// startup or instructions.
	Area string `json:"area"`
	// Text is one line that is safe to print.
	Text string `json:"text"`
	// Kit names the kit that the item comes from.
	Kit string `json:"kit"`
	// Risk is [RiskReach], [RiskRead], [RiskRun] or empty.
	Risk string `json:"risk"`
}

// Diff lists what differs between two plans, area by area. A nil plan is empty.
// For plans made by [Compose], the list is empty exactly when the digests are
// equal.
func Diff(before, after *Plan) []Change {
	changes := []Change{}
	was, is := itemsOf(before), itemsOf(after)
	for _, area := range []string{
		"kit", "argument", "license", "image", "build", "command", "privilege", "resources", "variable", "network",
		"credential", "port", "volume", "file", "install", "startup", "instructions",
	} {
		changes = append(changes, diffArea(area, was[area], is[area])...)
	}
	return changes
}

func diffArea(area string, before, after []item) []Change {
	var changes []Change
	// An item that only moves to another kit lets the sandbox do nothing new.
	had, has := effectsOf(before), effectsOf(after)
	report := func(sign, text string, it item) {
		change := Change{Sign: sign, Area: area, Text: plaintext.Line(text), Kit: it.kit}
		if sign == "-" && !has[it.effect()] && it.restricts {
			change.Risk = RiskReach
		} else if sign != "-" && it.text != "" && !had[it.effect()] && !it.restricts {
			change.Risk = riskOf(area)
		}
		changes = append(changes, change)
	}
	// A key may repeat, as when a kit runs one command twice.
	unmatched := map[string][]int{}
	for i, old := range before {
		unmatched[old.key] = append(unmatched[old.key], i)
	}
	var kept []int
	for _, current := range after {
		candidates := unmatched[current.key]
		if len(candidates) == 0 {
			report("+", current.text, current)
			continue
		}
		kept, unmatched[current.key] = append(kept, candidates[0]), candidates[1:]
		if old := before[candidates[0]]; old.text != current.text {
			report("~", current.text+" (was "+old.text+")", current)
		} else if old.content != current.content {
			report("~", current.text+" (content changed)", current)
		}
	}
	for i, old := range before {
		if rest := unmatched[old.key]; len(rest) > 0 && i >= rest[0] {
			report("-", old.text, old)
		}
	}
	if ordered := area == "kit" || area == "install" || area == "startup"; ordered && !slices.IsSorted(kept) {
		report("~", "the order is different", item{})
	}
	return changes
}

func riskOf(area string) string {
	switch area {
	case "network", "port":
		return RiskReach
	case "credential":
		return RiskRead
	case "image", "build", "command", "privilege", "variable", "file", "install", "startup":
		return RiskRun
	}
	return ""
}

func effectsOf(list []item) map[[2]string]bool {
	effects := make(map[[2]string]bool, len(list))
	for _, it := range list {
		effects[it.effect()] = true
	}
	return effects
}
