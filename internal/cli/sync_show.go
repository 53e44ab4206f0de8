package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/bucketmount"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/plaintext"
)

// syncDiffs bounds the diffs of one mount, each of which reads from the bucket.
const syncDiffs = 100

// showSync prints a mount's diffs, and then its list, which stays next to the question.
func (a *app) showSync(ctx context.Context, m *syncMount, o syncOptions) error {
	if len(m.Skipped) > 0 {
		a.warn("links and unusable names in %s are not synced: %s", m.Path, plaintext.Some(m.Skipped))
	}
	w := a.stdout
	if o.format.Structured() {
		if w = a.stderr; o.force || o.dryRun || !a.canAsk() {
			return nil
		}
	}
	if m.pending() == 0 {
		return nil
	}
	screen := &plaintext.LineWriter{To: w}
	if terminal.Is(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		screen.Style = colourPatchLine
	}
	list, shown := fmt.Appendf(nil, "From %s to %s:\n", m.Path, m.Source), 0
	for _, change := range m.Changes {
		if change.Settled {
			continue
		}
		if list = append(list, describeSyncChange(change)...); shown == syncDiffs {
			continue
		}
		shown++
		diff, err := bucketmount.Diff(ctx, m.bucket, change)
		if err == nil {
			_, err = io.WriteString(screen, revealInvisible(diff))
		}
		if err != nil {
			return err
		}
	}
	if m.pending() > syncDiffs {
		a.note("only the first %d changes in %s have a diff; name a PATH to see others", syncDiffs, m.Path)
	}
	if _, err := screen.Write(list); err != nil {
		return err
	}
	return screen.Flush()
}

func describeSyncChange(change bucketmount.Change) string {
	line := fmt.Sprintf("  %-8s %s", change.Kind, change.Path)
	if change.Kind != bucketmount.Deleted {
		line += " (" + units.HumanSize(float64(change.Size)) + ")"
	}
	if change.Conflict != "" {
		line += "  CONFLICT: " + change.Conflict
	}
	return plaintext.Line(line) + "\n"
}
