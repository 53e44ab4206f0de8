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
		"kit", "image", "command", "privilege", "resources", "variable", "network",
		"credential", "port", "volume", "file", "install", "startup", "instructions",
	} {
		changes = append(changes, diffArea(area, was[area], is[area])...)
	}
	return changes
}

func diffArea(area string, before, after []item) []Change {
	var changes []Change
	report := func(sign, text, kit string) {
		changes = append(changes, Change{Sign: sign, Area: area, Text: plaintext.Line(text), Kit: kit})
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
			report("+", current.text, current.kit)
			continue
		}
		kept, unmatched[current.key] = append(kept, candidates[0]), candidates[1:]
		if old := before[candidates[0]]; old.text != current.text {
			report("~", current.text+" (was "+old.text+")", current.kit)
		} else if old.content != current.content {
			report("~", current.text+" (content changed)", current.kit)
		}
	}
	for i, old := range before {
		if rest := unmatched[old.key]; len(rest) > 0 && i >= rest[0] {
			report("-", old.text, old.kit)
		}
	}
	if ordered := area == "kit" || area == "install" || area == "startup"; ordered && !slices.IsSorted(kept) {
		report("~", "the order is different", "")
	}
	return changes
}
