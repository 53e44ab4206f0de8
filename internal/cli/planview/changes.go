package planview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
)

// Change words one change.
func Change(change kit.Change) string {
	return fmt.Sprintf("%s %s: %s", change.Sign, change.Area, change.Text)
}

// RisksFirst orders changes as [Changes] prints them.
func RisksFirst(changes []kit.Change) []kit.Change {
	order := []string{kit.RiskReach, kit.RiskRead, kit.RiskRun, ""}
	sorted := append([]kit.Change{}, changes...)
	slices.SortStableFunc(sorted, func(a, b kit.Change) int {
		return cmp.Compare(slices.Index(order, a.Risk), slices.Index(order, b.Risk))
	})
	return sorted
}

// Changes lists what would newly be reached, read or run, and then the rest.
// The text is safe to print.
func Changes(changes []kit.Change) string {
	var text strings.Builder
	heading := ""
	for _, change := range RisksFirst(changes) {
		next := "Would newly " + change.Risk + ":"
		if change.Risk == "" {
			next = "Other changes:"
		}
		if next != heading {
			text.WriteString(when(heading != "", "\n") + next + "\n")
			heading = next
		}
		text.WriteString(plaintext.Line("  "+Change(change)+when(change.Kit != "" && change.Area != "kit", "  ["+change.Kit+"]")) + "\n")
	}
	return text.String()
}
