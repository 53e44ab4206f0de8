package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apply"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

func newDeploymentRunCommand(a *app) *cobra.Command {
	var format output.Format
	var wait bool
	cmd := &cobra.Command{
		Use:     "run DEPLOYMENT",
		Short:   "Run a deployment now, even if it is paused",
		Example: "  sbx deployment run nightly\n  sbx deployment run nightly --wait --json",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, d, err := a.findDeployment(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			run, err := client.RunDeployment(cmd.Context(), d.ID)
			if err == nil && wait && run.FinishedAt == nil {
				a.say("Waiting for run %s, which goes on if you leave.", run.ID)
				run, err = awaitDeploymentRun(cmd.Context(), client, run.ID)
			}
			if err != nil {
				return err
			}
			return a.showDeploymentRun(d, run, format)
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the run to end, and fail unless it succeeds")
	formatFlags(cmd, &format)
	return cmd
}

// awaitDeploymentRun outlasts a restart of the daemon, as the run does.
func awaitDeploymentRun(ctx context.Context, client *api.Client, id string) (api.DeploymentRun, error) {
	const interval, tolerated = 500 * time.Millisecond, 5
	for lost := 0; ; {
		run, err := client.DeploymentRun(ctx, id)
		if errors.Is(err, api.ErrDisconnected) && lost < tolerated {
			lost++
		} else if lost = 0; err != nil || run.FinishedAt != nil {
			return run, err
		}
		select {
		case <-ctx.Done():
			return run, context.Cause(ctx)
		case <-time.After(interval):
		}
	}
}

func (a *app) showDeploymentRun(d api.Resource, run api.DeploymentRun, format output.Format) (failed error) {
	if run.FinishedAt != nil && run.Status != "succeeded" {
		failed = hint.With(fmt.Errorf("run %s %s: %s", run.ID, strings.ReplaceAll(run.Status, "_", " "), run.Failure()),
			"see its attempts with: %s", plaintext.ShellWords("sbx", "deployment", "runs", d.Name, "--json"))
	}
	switch {
	case format.Structured():
		return cmp.Or(format.Encode(a.stdout, run.Fields), failed)
	case failed != nil:
		return failed
	case run.FinishedAt != nil:
		return a.result("Run %s succeeded, in session %s.", run.ID, run.SessionID)
	case run.SessionID == "":
		return a.result("Run %s will try again: %s", run.ID, run.Failure())
	}
	return a.result("Run %s has begun, in session %s.", run.ID, run.SessionID)
}

func newDeploymentRunsCommand(a *app) *cobra.Command {
	var format output.Format
	var limit int
	cmd := &cobra.Command{
		Use:     "runs [DEPLOYMENT]",
		Short:   "List the latest runs of one deployment, or of all",
		Example: "  sbx deployment runs\n  sbx deployment runs nightly --limit 100 --json",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			runs, names, err := a.deploymentRuns(cmd.Context(), args, limit)
			whole, rows := []map[string]any{}, [][]string{}
			for _, run := range runs {
				took := cmp.Or(run.FinishedAt, new(time.Now())).Sub(run.CreatedAt).Round(time.Second)
				whole, rows = append(whole, run.Fields), append(rows, []string{
					names[run.DeploymentID], timeAgo(run.CreatedAt), run.Trigger.Type, run.Status, took.String(),
					strconv.Itoa(len(run.Attempts)), cmp.Or(run.SessionID, "-"), output.Truncate(run.Failure(), 60),
				})
			}
			switch {
			case err != nil:
				return err
			case format.Structured():
				return format.Encode(a.stdout, whole)
			case len(rows) == 0:
				return a.result("No runs found. Start one with: sbx deployment run DEPLOYMENT")
			}
			return output.WriteTable(a.stdout, []string{"DEPLOYMENT", "STARTED", "TRIGGER", "STATUS", "TOOK", "ATTEMPTS", "SESSION", "REASON"}, rows)
		},
	}
	cmd.Flags().IntVarP(&limit, "limit", "n", 20, "show the latest `N`")
	formatFlags(cmd, &format)
	return cmd
}

// deploymentRuns also maps the deployments' IDs to their names. A name means a live deployment before an archived one.
func (a *app) deploymentRuns(ctx context.Context, wanted []string, limit int) ([]api.DeploymentRun, map[string]string, error) {
	all, err := a.daemon().Resources(ctx, apply.Deployment, true)
	names, live := map[string]string{}, []api.Resource{}
	for _, d := range all {
		if names[d.ID] = d.Name; d.ArchivedAt == nil {
			live = append(live, d)
		}
	}
	var only api.Resource
	if err == nil && len(wanted) > 0 {
		if only, err = apply.Find(live, apply.Deployment, wanted[0]); api.HasCode(err, api.CodeNotFound) {
			only, err = apply.Find(all, apply.Deployment, wanted[0])
		}
	}
	if err != nil {
		return nil, nil, err
	}
	runs, err := a.daemon().DeploymentRuns(ctx, only.ID, limit)
	return runs, names, err
}
