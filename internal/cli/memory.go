package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
)

func newMemoryCommand(a *app) *cobra.Command {
	return group("memory", "Read, review and share the notes that agents keep across runs",
		"  sbx memory put shop MEMORY.md\n  sbx memory diff shop\n  sbx memory accept shop",
		newMemoryLsCommand(a), newMemoryCatCommand(a), newMemoryPutCommand(a), newMemoryRmCommand(a),
		newMemoryLogCommand(a), newMemoryRevertCommand(a), newMemoryForgetCommand(a),
		newMemoryDiffCommand(a), newMemoryAcceptCommand(a), newMemoryRejectCommand(a),
		newMemoryPushCommand(a), newMemoryPullCommand(a))
}

func newMemoryLsCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use: "ls [STORE]", Aliases: []string{"list"},
		Short:   "List the memory stores, or the notes in one",
		Example: "  sbx memory ls\n  sbx memory ls shop --json",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return listMemoryStores(cmd.Context(), a, format)
			}
			return listMemoryNotes(cmd.Context(), a, args[0], format)
		},
	}
	formatFlags(cmd, &format)
	return cmd
}

func listMemoryStores(ctx context.Context, a *app, format output.Format) error {
	stores, err := a.daemon().MemoryStores(ctx)
	switch {
	case err != nil:
		return err
	case format.Structured():
		return format.Encode(a.stdout, output.List(stores))
	case len(stores) == 0:
		a.say("No memory stores yet; start one with `sbx run AGENT --memory-store NAME:review` or `sbx memory put NAME FILE`")
		return nil
	}
	var rows [][]string
	for _, s := range stores {
		rows = append(rows, []string{s.Name, strconv.Itoa(s.Notes), humanSize(int64(s.Bytes)), strconv.Itoa(s.Version),
			strconv.Itoa(s.Pending), timeAgo(s.UpdatedAt), cmp.Or(strings.Join(s.Sandboxes, ", "), "-")})
	}
	return output.WriteTable(a.stdout, []string{"NAME", "NOTES", "SIZE", "VERSION", "TO REVIEW", "CHANGED", "SANDBOXES"}, rows)
}

func listMemoryNotes(ctx context.Context, a *app, store string, format output.Format) error {
	notes, err := a.daemon().MemoryNotes(ctx, store)
	switch {
	case err != nil:
		return err
	case format.Structured():
		return format.Encode(a.stdout, output.List(notes))
	case len(notes) == 0:
		a.say("No notes yet; add one with `sbx memory put %s FILE`, or see what waits for review with `sbx memory diff %[1]s`", store)
		return nil
	}
	var rows [][]string
	for _, n := range notes {
		rows = append(rows, []string{n.Path, humanSize(int64(n.Bytes)), strconv.Itoa(n.Version), timeAgo(n.UpdatedAt), cmp.Or(n.Sandbox, "-")})
	}
	return output.WriteTable(a.stdout, []string{"PATH", "SIZE", "VERSION", "CHANGED", "SANDBOX"}, rows)
}
