package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/placement"
)

type lsOptions struct {
	quiet  bool
	format output.Format
}

func newLsCommand(a *app) *cobra.Command {
	var o lsOptions
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List sandboxes",
		Example: "  sbx ls\n  sbx ls --json",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runLs(cmd.Context(), a, o) },
	}
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false, "print only the names")
	formatFlags(cmd, &o.format)
	return cmd
}

func runLs(ctx context.Context, a *app, o lsOptions) error {
	boxes, err := a.daemon().Sandboxes(ctx)
	switch {
	case err != nil:
		return err
	case o.quiet:
		return results(a, boxes, func(box api.Sandbox) string { return box.Name })
	case o.format.Structured():
		for i := range boxes {
			boxes[i].Workspaces = output.List(boxes[i].Workspaces)
		}
		return o.format.Encode(a.stdout, output.List(boxes))
	case len(boxes) == 0:
		return a.result("No sandboxes found. Start one with: sbx run claude")
	}
	header := []string{"SANDBOX", "AGENT", "STATUS", "PORTS", "WORKSPACE"}
	// With Docker alone, the columns are those that scripts for Docker's sbx know.
	elsewhere := slices.ContainsFunc(boxes, func(box api.Sandbox) bool { return box.Backend != "" && box.Backend != placement.Docker })
	if elsewhere {
		header = slices.Insert(header, 3, "BACKEND")
	}
	var rows [][]string
	for _, box := range boxes {
		if box.Clone && len(box.Workspaces) > 0 {
			box.Workspaces[0] += " (clone)"
		} else if box.Sent && len(box.Workspaces) > 0 {
			box.Workspaces[0] += " (copy)"
		}
		row := []string{box.Name, box.Agent, box.Status, portList(box.Ports), strings.Join(box.Workspaces, ", ")}
		if elsewhere {
			row = slices.Insert(row, 3, box.Backend)
		}
		rows = append(rows, row)
	}
	err = output.WriteTable(a.stdout, header, rows)
	for _, box := range boxes {
		if box.Problem != "" {
			a.warn("%s: %s", box.Name, box.Problem)
		}
	}
	return err
}
