package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
)

type pruneOptions struct {
	force, dryRun bool
	cache         bool
	filters       []string
	format        output.Format
}

func newPruneCommand(a *app) *cobra.Command {
	var o pruneOptions
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove stopped sandboxes",
		Long: "Remove stopped sandboxes. Each loses " + whatRmLoses + `.
One whose clone holds work that you have not fetched is named and kept, even with -f.`,
		Example: "  sbx prune --dry-run\n  sbx prune -f --filter until=168h",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runPrune(cmd.Context(), a, o) },
	}
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "do not ask")
	cmd.Flags().BoolVar(&o.cache, "cache", false, "clear the install cache instead, and remove no sandbox")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "list what would be removed")
	cmd.Flags().StringArrayVar(&o.filters, "filter", nil, "`until=TIME`: only those stopped before an age (168h), an RFC 3339 time or Unix seconds")
	formatFlags(cmd, &o.format)
	return cmd
}

// pruneCutoff returns the earliest limit among the filters, or nil.
func pruneCutoff(filters []string, now time.Time) (cutoff *time.Time, err error) {
	for _, filter := range filters {
		key, value, _ := strings.Cut(filter, "=")
		if key != "until" && key != "since" { // since is the old spelling
			return nil, hint.With(fmt.Errorf("%.80q is not a filter", filter), "the only one is until, as in: --filter until=168h")
		}
		at, err := parseMoment(value, now)
		if err != nil {
			return nil, fmt.Errorf("--filter %s: %w", key, err)
		}
		if cutoff == nil || at.Before(*cutoff) {
			cutoff = &at
		}
	}
	return cutoff, nil
}

type prunePlan struct {
	Remove      []api.StoppedSandbox `json:"would_remove"`
	UnknownStop []string             `json:"skipped_unknown_stop"`
	Unfetched   []string             `json:"skipped_unfetched_work"`
}

func (a *app) planPrune(ctx context.Context, filters []string) (prunePlan, error) {
	plan := prunePlan{[]api.StoppedSandbox{}, []string{}, []string{}}
	cutoff, err := pruneCutoff(filters, time.Now())
	if err != nil {
		return plan, err
	}
	stopped, err := a.daemon().Stopped(ctx)
	for _, box := range stopped {
		switch {
		case cutoff != nil && box.StoppedAt.IsZero():
			a.note("keeping %s: the engine does not know when it stopped", box.Name)
			plan.UnknownStop = append(plan.UnknownStop, box.Name)
		case cutoff != nil && !box.StoppedAt.Before(*cutoff):
		case len(a.nameUnfetched(ctx, []string{box.Name}, false)) > 0:
			a.note("keeping %[1]s for that work; give it up with: sbx rm -f %[1]s", box.Name)
			plan.Unfetched = append(plan.Unfetched, box.Name)
		default:
			box.StoppedAt = box.StoppedAt.Truncate(time.Second)
			plan.Remove = append(plan.Remove, box)
		}
	}
	return plan, err
}

func runPrune(ctx context.Context, a *app, o pruneOptions) error {
	if o.cache {
		return pruneCache(ctx, a, o)
	}
	plan, err := a.planPrune(ctx, o.filters)
	switch {
	case err != nil:
		return err
	case o.dryRun && o.format.Structured():
		return o.format.Encode(a.stdout, plan)
	case len(plan.Remove) == 0 && !o.format.Structured():
		return a.result("No stopped sandboxes to remove")
	}
	var rows [][]string
	doomed, ids := lifecycleOptions{format: o.format}, map[string]string{}
	for _, box := range plan.Remove {
		doomed.names, ids[box.Name] = append(doomed.names, box.Name), box.ID
		rows = append(rows, []string{box.Name, box.Agent, timeAgo(box.StoppedAt), strings.Join(box.Workspaces, ", ")})
	}
	if o.dryRun {
		return output.WriteTable(a.stdout, []string{"SANDBOX", "AGENT", "STOPPED", "WORKSPACE"}, rows)
	}
	question := fmt.Sprintf("Remove %s? A sandbox loses %s.", strings.Join(doomed.names, ", "), whatRmLoses)
	if err := a.confirm(ctx, o.force || len(ids) == 0, question); err != nil {
		return err
	}
	return a.eachSandbox(ctx, doomed, "removed", func(name string) (api.Sandbox, error) {
		box, err := a.daemon().RemoveStopped(ctx, ids[name], a.fetchedProof(name))
		if err == nil {
			a.dropRemote(ctx, box)
		}
		return box, err
	})
}
