package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/plaintext"
)

func memoryFilterFlags(cmd *cobra.Command, filter *memory.Filter) {
	cmd.Flags().StringVar(&filter.Sandbox, "sandbox", "", "only what this `SANDBOX` wrote")
	cmd.Flags().StringVar(&filter.Run, "run", "", "only what the run or conversation with this `ID` wrote")
}

func newMemoryLogCommand(a *app) *cobra.Command {
	var filter memory.Filter
	var format output.Format
	cmd := &cobra.Command{
		Use:     "log STORE",
		Short:   "List a store's versions, by run or conversation",
		Example: "  sbx memory log shop\n  sbx memory log shop --run checkout-bug --json",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runMemoryLog(cmd.Context(), a, args[0], filter, format)
		},
	}
	memoryFilterFlags(cmd, &filter)
	formatFlags(cmd, &format)
	return cmd
}

func runMemoryLog(ctx context.Context, a *app, store string, filter memory.Filter, format output.Format) error {
	versions, err := a.daemon().MemoryLog(ctx, store, filter)
	switch {
	case err != nil:
		return err
	case format.Structured():
		return format.Encode(a.stdout, output.List(versions))
	case len(versions) == 0:
		a.say("No versions found")
		return nil
	}
	var rows [][]string
	for _, run := range groupByRun(versions) {
		label := cmp.Or(run[0].Run, "-")
		for _, v := range run {
			rows = append(rows, []string{label, strconv.Itoa(v.Number), timeAgo(v.At), cmp.Or(v.Sandbox, "-"), string(v.Action), describeNoteChanges(v)})
			label = ""
		}
	}
	return output.WriteTable(a.stdout, []string{"RUN", "VERSION", "WHEN", "SANDBOX", "ACTION", "CHANGES"}, rows)
}

// groupByRun puts each run where its first version is. A version of no run stands alone.
func groupByRun(versions []memory.Version) (runs [][]memory.Version) {
	places := map[string]int{}
	for _, v := range versions {
		at, found := places[v.Run]
		if !found || v.Run == "" {
			at, runs = len(runs), append(runs, nil)
			places[v.Run] = at
		}
		runs[at] = append(runs[at], v)
	}
	return runs
}

func describeNoteChanges(v memory.Version) string {
	var changes []string
	for _, change := range v.Changes {
		verb := string(change.Kind)
		if v.Action == memory.ActionForget {
			verb = "kept"
		}
		changes = append(changes, verb+" "+change.Path)
	}
	return cmp.Or(plaintext.Some(changes), "-")
}

func newMemoryRevertCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "revert STORE VERSION",
		Short:   "Bring back the notes of an earlier version, as a new version",
		Example: "  sbx memory revert shop 3",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runMemoryRevert(cmd.Context(), a, args[0], args[1])
		},
	}
}

func runMemoryRevert(ctx context.Context, a *app, store, number string) error {
	version, err := strconv.Atoi(number)
	if err != nil {
		return hint.With(fmt.Errorf("%.40q is not a version's number", number), "list them with: %s", plaintext.ShellWords("sbx", "memory", "log", store))
	}
	result, err := a.daemon().RevertMemory(ctx, store, version)
	switch {
	case err != nil:
		return err
	case !result.Changed:
		return a.result("%s already has the notes of version %d", store, version)
	}
	return a.result("Reverted %s to version %d, as version %d", store, version, result.Version)
}

func newMemoryForgetCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "forget STORE",
		Short:   "Drop a store's history and keep its notes",
		Long:    "Drop a store's history and keep its notes. For a store that is shared through\na bucket, pull before and push after: the other machines then drop it too.",
		Example: "  sbx memory forget shop -f",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runMemoryForget(cmd.Context(), a, args[0], force)
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask")
	return cmd
}

func runMemoryForget(ctx context.Context, a *app, store string, force bool) error {
	if _, err := a.daemon().MemoryNotes(ctx, store); err != nil {
		return err
	}
	if err := a.confirm(ctx, force, fmt.Sprintf("Drop the history of memory store %s, and keep only its present notes?", store)); err != nil {
		return err
	}
	result, err := a.daemon().ForgetMemory(ctx, store)
	switch {
	case err != nil:
		return err
	case !result.Changed:
		return a.result("%s has no history to drop", store)
	}
	return a.result("Dropped the history of %s; its notes are version %d", store, result.Version)
}
