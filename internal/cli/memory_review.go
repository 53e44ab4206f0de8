package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/plaintext"
)

// findPendingNotes returns the changes that [STORE [ID|PATH...]] selects.
func findPendingNotes(ctx context.Context, a *app, args []string, filter memory.Filter) ([]memory.Pending, error) {
	if len(args) == 0 {
		return a.daemon().PendingMemory(ctx, "", filter)
	}
	store, names := args[0], args[1:]
	if err := memory.CheckName(store); err != nil {
		return nil, err // an empty name would select every store
	}
	changes, err := a.daemon().PendingMemory(ctx, store, filter)
	if err != nil || len(names) == 0 {
		return changes, err
	}
	chosen := map[string]bool{}
	for _, name := range names {
		isID, found := slices.ContainsFunc(changes, func(p memory.Pending) bool { return p.ID == name }), false
		for _, p := range changes {
			if p.ID == name || !isID && p.Path == name {
				chosen[p.ID], found = true, true
			}
		}
		if !found {
			return nil, hint.With(fmt.Errorf("no change %.80q waits for review in %s", name, store), "a change gets a new ID at each edit; look again with: sbx memory diff %s", store)
		}
	}
	return slices.DeleteFunc(changes, func(p memory.Pending) bool { return !chosen[p.ID] }), nil
}

const noPendingNotes = "No changes wait for review"

func newMemoryDiffCommand(a *app) *cobra.Command {
	var filter memory.Filter
	var format output.Format
	cmd := &cobra.Command{
		Use:     "diff [STORE [ID|PATH...]]",
		Short:   "Show the changes that wait for review",
		Example: "  sbx memory diff\n  sbx memory diff shop --sandbox claude-shop",
		Args:    arguments(0, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			changes, err := findPendingNotes(cmd.Context(), a, args, filter)
			switch {
			case err != nil:
				return err
			case format.Structured():
				return format.Encode(a.stdout, output.List(changes))
			case len(changes) == 0:
				a.say(noPendingNotes)
			}
			return showPendingNotes(a.stdout, changes)
		},
	}
	memoryFilterFlags(cmd, &filter)
	formatFlags(cmd, &format)
	return cmd
}

func showPendingNotes(w io.Writer, changes []memory.Pending) error {
	screen := &plaintext.LineWriter{To: w}
	if terminal.Is(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		screen.Style = colourPatchLine
	}
	for _, p := range changes {
		text := fmt.Sprintf("Change %s in %s: %s %s %s, run %s\n", p.ID, p.Store, p.Sandbox, p.Kind, p.Path, cmp.Or(p.Run, "-"))
		if p.Stale {
			text += "The store's note has changed since; to replace it takes --force.\n"
		}
		from, to := "a/"+p.Path, "b/"+p.Path
		switch p.Kind {
		case memory.Added:
			from = os.DevNull
		case memory.Removed:
			to = os.DevNull
		}
		if _, err := io.WriteString(screen, revealInvisible(text+udiff.Unified(from, to, p.Current, p.Content)+"\n")); err != nil {
			return err
		}
	}
	return screen.Flush()
}

// revealInvisible escapes the characters that a model reads and a reviewer cannot see.
func revealInvisible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			continue
		}
		out.WriteRune(r)
	}
	return out.String()
}

type memoryAcceptOptions struct {
	filter memory.Filter
	force  bool
}

func newMemoryAcceptCommand(a *app) *cobra.Command {
	var o memoryAcceptOptions
	cmd := &cobra.Command{
		Use:   "accept [STORE [ID|PATH...]]",
		Short: "Take changes that wait for review into their store",
		Long: `Take changes that wait for review into their store: all that are selected, or
none. On a terminal it shows them and asks, and accepts only what it showed.
A script gets the same promise by naming the IDs from sbx memory diff.`,
		Example: "  sbx memory accept shop\n  sbx memory accept shop MEMORY.md --run checkout-bug",
		Args:    arguments(0, unlimited),
		RunE:    func(cmd *cobra.Command, args []string) error { return runMemoryAccept(cmd.Context(), a, args, o) },
	}
	memoryFilterFlags(cmd, &o.filter)
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "also replace a note that has changed in the store since")
	return cmd
}

func runMemoryAccept(ctx context.Context, a *app, args []string, o memoryAcceptOptions) error {
	changes, err := findPendingNotes(ctx, a, args, o.filter)
	switch {
	case err != nil:
		return err
	case len(changes) == 0:
		a.say(noPendingNotes)
		return nil
	case a.canAsk():
		if err := showPendingNotes(a.stderr, changes); err != nil {
			return err
		}
		if err := a.ask(ctx, "Later agents will take these notes as instructions. Accept them?"); err != nil {
			return err
		}
	}
	if err := a.daemon().AcceptMemory(ctx, api.MemoryVerdict{IDs: pendingNoteIDs(changes), Force: o.force}); err != nil {
		return err
	}
	return reportVerdict(a, "Accepted", changes)
}

func newMemoryRejectCommand(a *app) *cobra.Command {
	var filter memory.Filter
	cmd := &cobra.Command{
		Use:     "reject [STORE [ID|PATH...]]",
		Short:   "Drop changes that wait for review, and undo them in their sandbox",
		Example: "  sbx memory reject shop MEMORY.md\n  sbx memory reject --sandbox claude-shop",
		Args:    arguments(0, unlimited),
		RunE:    func(cmd *cobra.Command, args []string) error { return runMemoryReject(cmd.Context(), a, args, filter) },
	}
	memoryFilterFlags(cmd, &filter)
	return cmd
}

func runMemoryReject(ctx context.Context, a *app, args []string, filter memory.Filter) error {
	changes, err := findPendingNotes(ctx, a, args, filter)
	switch {
	case err != nil:
		return err
	case len(changes) == 0:
		a.say(noPendingNotes)
		return nil
	case len(args) < 2 && a.canAsk(): // no history keeps what is rejected
		var paths []string
		for _, p := range changes {
			paths = append(paths, p.Store+"/"+p.Path)
		}
		if err := a.ask(ctx, fmt.Sprintf("Drop the changes to %s?", plaintext.Some(paths))); err != nil {
			return err
		}
	}
	if err := a.daemon().RejectMemory(ctx, pendingNoteIDs(changes)); err != nil {
		return err
	}
	return reportVerdict(a, "Rejected", changes)
}

func pendingNoteIDs(changes []memory.Pending) (ids []string) {
	for _, p := range changes {
		ids = append(ids, p.ID)
	}
	return ids
}

func reportVerdict(a *app, verdict string, changes []memory.Pending) error {
	return results(a, changes, func(p memory.Pending) string {
		return fmt.Sprintf("%s %s in %s: %s %s %s", verdict, p.ID, p.Store, p.Sandbox, p.Kind, p.Path)
	})
}
