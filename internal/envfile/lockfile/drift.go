package lockfile

import (
	"fmt"
	"slices"

	"github.com/sbx/sbx/internal/plaintext"
)

// Drift says how the pins of now differ from those of old, in sorted lines that
// are safe to print.
func Drift(old, now *Lock) []string {
	a, b := old.orEmpty(), now.orEmpty()
	lines := slices.Concat(drift(a.Kits, b.Kits), drift(a.Images, b.Images), drift(a.Repositories, b.Repositories))
	for i, line := range lines {
		lines[i] = plaintext.Line(line)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func drift[E entry](old, now []E) (lines []string) {
	for _, e := range now {
		if before, found := find(old, e); !found {
			lines = append(lines, e.subject()+" is not in the lock")
		} else if before.version() != e.version() {
			lines = append(lines, fmt.Sprintf("%s changed from %s to %s", e.subject(), before.version(), e.version()))
		}
	}
	for _, e := range old {
		if _, found := find(now, e); !found {
			lines = append(lines, e.subject()+" is in the lock, but no longer used")
		}
	}
	return lines
}
