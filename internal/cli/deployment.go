package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apply"
	"github.com/sbx/sbx/internal/cli/output"
)

func newDeploymentCommand(a *app) *cobra.Command {
	return group("deployment", "List, pause and run the agents that work on a schedule",
		"  sbx deployment ls\n  sbx deployment run nightly --wait\n  sbx deployment runs nightly",
		newDeploymentLsCommand(a),
		newDeploymentSwitchCommand(a, "pause", "pause", "Stop a deployment's schedule; a run under way goes on"),
		newDeploymentSwitchCommand(a, "resume", "unpause", "Start a deployment's schedule again, from now on"),
		newDeploymentRunCommand(a), newDeploymentRunsCommand(a))
}

// findDeployment takes a name or an ID.
func (a *app) findDeployment(ctx context.Context, wanted string) (*api.Client, api.Resource, error) {
	client := a.agentService()
	all, err := client.Resources(ctx, apply.Deployment, false)
	if err != nil {
		return nil, api.Resource{}, err
	}
	found, err := apply.Find(all, apply.Deployment, wanted)
	return client, found, err
}

func newDeploymentLsCommand(a *app) *cobra.Command {
	var format output.Format
	var all bool
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List deployments, with their next runs",
		Example: "  sbx deployment ls\n  sbx deployment ls --all --json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			deployments, err := a.daemon().Resources(cmd.Context(), apply.Deployment, all)
			whole, rows := []map[string]any{}, [][]string{}
			for _, d := range deployments {
				schedule, next := describeSchedule(d)
				whole, rows = append(whole, d.Fields), append(rows, []string{d.Name, deploymentStatus(d), schedule, next, d.ID})
			}
			switch {
			case err != nil:
				return err
			case format.Structured():
				return format.Encode(a.stdout, whole)
			case len(rows) == 0:
				return a.result("No deployments found. `sbx init` writes one to start from.")
			}
			return output.WriteTable(a.stdout, []string{"NAME", "STATUS", "SCHEDULE", "NEXT RUN", "ID"}, rows)
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include archived deployments")
	formatFlags(cmd, &format)
	return cmd
}

func deploymentStatus(d api.Resource) string {
	reason, _ := d.Fields["paused_reason"].(map[string]any)
	if cause, failed := reason["error"].(map[string]any); failed {
		return fmt.Sprintf("%s (%v)", d.Status, cause["type"])
	} else if d.ArchivedAt != nil {
		return "archived"
	}
	return d.Status
}

func describeSchedule(d api.Resource) (schedule, next string) {
	fields, scheduled := d.Fields["schedule"].(map[string]any)
	if !scheduled {
		return "by hand", "never"
	}
	var at time.Time
	if upcoming, _ := fields["upcoming_runs_at"].([]any); len(upcoming) > 0 && d.Status == "active" {
		at, _ = time.Parse(time.RFC3339, fmt.Sprint(upcoming[0]))
	}
	return fmt.Sprintf("%v (%v)", fields["expression"], fields["timezone"]), timeUntil(at)
}

func newDeploymentSwitchCommand(a *app, name, action, summary string) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use: name + " DEPLOYMENT", Short: summary,
		Example: "  sbx deployment " + name + " nightly",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, d, err := a.findDeployment(cmd.Context(), args[0])
			if err == nil {
				d, err = client.Resource(cmd.Context(), http.MethodPost, api.ResourcePath(apply.Deployment, d.ID)+"/"+action, nil)
			}
			if err != nil {
				return err
			} else if format.Structured() {
				return format.Encode(a.stdout, d.Fields)
			}
			_, next := describeSchedule(d)
			return a.result("Deployment %s is %s. Next run: %s.", d.Name, d.Status, next)
		},
	}
	formatFlags(cmd, &format)
	return cmd
}
