package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/artifact"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
)

func newArtifactCommand(a *app) *cobra.Command {
	return group("artifact", "List, fetch and remove the files that agents handed out with sbx-publish",
		"  sbx artifact ls\n  sbx artifact get claude-shop report.md -o report.md",
		newArtifactLsCommand(a), newArtifactGetCommand(a), newArtifactRmCommand(a))
}

func newArtifactLsCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use: "ls [SANDBOX]", Aliases: []string{"list"},
		Short:   "List artifacts, also those of removed sandboxes",
		Example: "  sbx artifact ls\n  sbx artifact ls claude-shop --json",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			all, err := a.daemon().Artifacts(cmd.Context(), cmp.Or(args...))
			switch {
			case err != nil:
				return err
			case format.Structured():
				return format.Encode(a.stdout, output.List(all))
			case len(all) == 0:
				return a.result("No artifacts found. Inside a sandbox, `sbx-publish FILE` makes one.")
			}
			var rows [][]string
			for _, one := range all {
				rows = append(rows, []string{one.Sandbox, one.Name, humanSize(one.Bytes), timeAgo(one.CreatedAt), timeUntil(one.ExpiresAt), one.ID})
			}
			return output.WriteTable(a.stdout, []string{"SANDBOX", "NAME", "SIZE", "PUBLISHED", "EXPIRES", "ID"}, rows)
		},
	}
	formatFlags(cmd, &format)
	return cmd
}

// findArtifact takes a name or an ID. Of several sandboxes that had one name, it takes the latest's.
func (a *app) findArtifact(ctx context.Context, sandbox, name string) (artifact.Artifact, error) {
	all, err := a.daemon().Artifacts(ctx, sandbox)
	if err != nil {
		return artifact.Artifact{}, err
	}
	slices.Reverse(all)
	for _, field := range []func(artifact.Artifact) string{func(one artifact.Artifact) string { return one.ID }, func(one artifact.Artifact) string { return one.Name }} {
		if at := slices.IndexFunc(all, func(one artifact.Artifact) bool { return field(one) == name }); at >= 0 && sandbox != "" {
			return all[at], nil
		}
	}
	return artifact.Artifact{}, hint.With(fmt.Errorf("sandbox '%s' has no artifact %q", sandbox, name), "it may have expired; list them with: sbx artifact ls")
}

func newArtifactRmCommand(a *app) *cobra.Command {
	var all bool
	var format output.Format
	cmd := &cobra.Command{
		Use: "rm SANDBOX NAME...", Aliases: []string{"remove"},
		Short:   "Remove artifacts",
		Example: "  sbx artifact rm claude-shop report.md\n  sbx artifact rm claude-shop --all",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" || all == (len(args) > 1) {
				return usageError(cmd, errors.New("give a sandbox, and either the names of its artifacts or --all"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			names := args[1:]
			if all {
				found, err := a.daemon().Artifacts(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				names = describeEach(found, func(one artifact.Artifact) string { return one.Name })
			}
			return a.removeEach(cmd.Context(), "Artifact", names, format, func(ctx context.Context, name string) (string, error) {
				found, err := a.findArtifact(ctx, args[0], name)
				if err != nil {
					return "", err
				}
				return found.ID, a.daemon().RemoveArtifact(ctx, found)
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "remove all that the sandbox published")
	acceptForce(cmd)
	formatFlags(cmd, &format)
	return cmd
}
