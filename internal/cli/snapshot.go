package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/sandbox"
)

func newSnapshotCommand(a *app) *cobra.Command {
	return group("snapshot", "Save a sandbox, go back to it, or resume it on another machine",
		`  sbx snapshot create claude-shop monday
  sbx snapshot push monday s3://my-bucket/sbx
  sbx create --from monday`,
		newSnapshotCreateCommand(a), newSnapshotLsCommand(a), newSnapshotRmCommand(a), newSnapshotRestoreCommand(a),
		newSnapshotPushCommand(a), newSnapshotPullCommand(a))
}

func newSnapshotCreateCommand(a *app) *cobra.Command {
	var request api.SnapshotRequest
	var format output.Format
	cmd := &cobra.Command{
		Use:   "create SANDBOX NAME",
		Short: "Save a sandbox's kits, packages, volumes, history and own workspace",
		Long: `Save a sandbox's kits, packages, volumes, agent history and its workspace, if sbx
owns that. Secrets, your own folders and buckets are left out.

A running sandbox goes on working meanwhile. Stop it first if a database in it
must be consistent.`,
		Example: "  sbx snapshot create claude-shop before-upgrade",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Name = args[1]
			var info snapshot.Info
			err := a.showProgress(false, func(report func(sandbox.Progress)) (err error) {
				info, err = a.daemon().CreateSnapshot(cmd.Context(), args[0], request, report)
				return err
			})
			if err != nil {
				return err
			}
			return a.showSnapshot(info, "created", format)
		},
	}
	cmd.Flags().BoolVarP(&request.Force, "force", "f", false, "replace a snapshot of that name")
	formatFlags(cmd, &format)
	return cmd
}

func (a *app) showSnapshot(info snapshot.Info, verb string, format output.Format) error {
	if format.Structured() {
		return format.Encode(a.stdout, info)
	}
	return a.result("Snapshot %s %s: %d files of %s, which took %s more on disk", info.Name, verb, info.Files, humanSize(info.Bytes), humanSize(info.AddedBytes))
}

func newSnapshotLsCommand(a *app) *cobra.Command {
	var quiet bool
	var format output.Format
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List the snapshots, with the checkpoints that agents saved",
		Example: "  sbx snapshot ls\n  sbx snapshot ls --json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := a.daemon().Snapshots(cmd.Context())
			if err == nil {
				err = a.showSnapshots(list.Snapshots, quiet, format)
			}
			if err == nil && list.Problem != nil {
				return list.Problem
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the names")
	formatFlags(cmd, &format)
	return cmd
}

func (a *app) showSnapshots(all []snapshot.Info, quiet bool, format output.Format) error {
	switch {
	case format.Structured():
		return format.Encode(a.stdout, output.List(all))
	case quiet:
		return results(a, all, func(info snapshot.Info) string { return info.Name })
	case len(all) == 0:
		return a.result("No snapshots found. Take one with: sbx snapshot create SANDBOX NAME")
	}
	var rows [][]string
	for _, info := range all {
		rows = append(rows, []string{
			info.Name, info.Agent, cmp.Or(info.Source, info.Sandbox), humanSize(info.Bytes), humanSize(info.AddedBytes), timeAgo(info.CreatedAt), timeUntil(info.ExpiresAt),
		})
	}
	return output.WriteTable(a.stdout, []string{"SNAPSHOT", "AGENT", "FROM", "SIZE", "ADDED", "CREATED", "EXPIRES"}, rows)
}

func timeUntil(at time.Time) string {
	if at.IsZero() {
		return "never"
	}
	return "in " + strings.ToLower(units.HumanDuration(time.Until(at)))
}

func newSnapshotRmCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use: "rm NAME...", Aliases: []string{"remove"},
		Short:   "Remove snapshots from this machine",
		Long:    "Remove snapshots from this machine. Sandboxes that were made from them, and copies that you pushed, stay.",
		Example: "  sbx snapshot rm before-upgrade",
		Args:    arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, names []string) error {
			return a.removeEach(cmd.Context(), "Snapshot", names, format, func(ctx context.Context, name string) (string, error) {
				return "", a.daemon().RemoveSnapshot(ctx, name)
			})
		},
	}
	acceptForce(cmd)
	formatFlags(cmd, &format)
	return cmd
}

// acceptForce is for a removal that asks nothing, which scripts force out of habit.
func acceptForce(cmd *cobra.Command) {
	cmd.Flags().BoolP("force", "f", false, "")
	hide(cmd.Flags(), "force")
}
