package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/plaintext"
)

const approvalTitleWidth = 100

func newApprovalCommand(a *app) *cobra.Command {
	return group("approval", "Answer for hosts, tool calls, memory changes and bucket writes", "  sbx policy approval ls",
		newApprovalLsCommand(a), newApprovalInspectCommand(a), newApprovalRespondCommand(a))
}

func newApprovalLsCommand(a *app) *cobra.Command {
	var quiet bool
	var format output.Format
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List the approvals that wait, oldest first",
		Example: "  sbx policy approval ls",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runApprovalLs(cmd.Context(), a, quiet, format) },
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the IDs")
	formatFlags(cmd, &format)
	return cmd
}

func runApprovalLs(ctx context.Context, a *app, quiet bool, format output.Format) error {
	approvals, err := a.daemon().Approvals(ctx)
	switch {
	case err != nil:
		return err
	case quiet:
		return results(a, approvals, func(approval api.Approval) string { return approval.ID })
	case format.Structured():
		return format.Encode(a.stdout, output.List(approvals))
	case len(approvals) == 0:
		return a.result("No approvals are waiting.")
	}
	var rows [][]string
	for _, approval := range approvals {
		rows = append(rows, []string{
			approval.ID, approval.Sandbox, output.Truncate(approval.Title, approvalTitleWidth), briefDetail(approval), strings.Join(approval.Options, ","),
		})
	}
	return output.WriteTable(a.stdout, []string{"APPROVAL", "SANDBOX", "TITLE", "DETAIL", "OPTIONS"}, rows)
}

func newApprovalInspectCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:     "inspect ID",
		Short:   "Show one approval in full",
		Example: "  sbx policy approval inspect 1a2b3c4d",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runApprovalInspect(cmd.Context(), a, args[0], format)
		},
	}
	formatFlags(cmd, &format)
	return cmd
}

func runApprovalInspect(ctx context.Context, a *app, id string, format output.Format) error {
	approval, err := a.daemon().Approval(ctx, id)
	switch {
	case err != nil:
		return err
	case format.Structured():
		return format.Encode(a.stdout, approval)
	}
	rows := [][]string{
		{"SANDBOX", approval.Sandbox}, {"KIND", approval.Kind}, {"TITLE", approval.Title}, {"DETAIL", approval.Detail},
		{"OPTIONS", strings.Join(approval.Options, ",")}, {"CREATED", approval.CreatedAt.Local().Format(time.DateTime)},
	}
	if !approval.ExpiresAt.IsZero() {
		rows = append(rows, []string{"DENIED AT", approval.ExpiresAt.Local().Format(time.DateTime)})
	}
	if approval.IsEgress() {
		return output.WriteTable(a.stdout, []string{"APPROVAL", approval.ID}, rows)
	}
	if err := output.WriteTable(a.stdout, []string{"APPROVAL", approval.ID}, slices.DeleteFunc(rows, func(row []string) bool { return row[0] == "DETAIL" })); err != nil {
		return err
	}
	_, err = fmt.Fprintf(a.stdout, "\n%s\n", plaintext.Block(revealInvisible(strings.TrimSuffix(approval.Detail, "\n"))))
	return err
}

// briefDetail shows no part of a difference or of a call's arguments, which could pass for the whole.
func briefDetail(approval api.Approval) string {
	if approval.IsEgress() {
		return approval.Detail
	}
	return "see: sbx policy approval inspect " + approval.ID
}

func newApprovalRespondCommand(a *app) *cobra.Command {
	var option string
	cmd := &cobra.Command{
		Use:     "respond ID --option allow|dismiss",
		Short:   "Answer an approval; dismiss denies, and allow for a host adds a rule",
		Example: "  sbx policy approval respond 1a2b3c4d --option allow",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if option == "" {
				return usageError(cmd, errors.New("give --option allow or --option dismiss"))
			}
			return runApprovalRespond(cmd.Context(), a, args[0], option)
		},
	}
	cmd.Flags().StringVar(&option, "option", "", "the `ANSWER`: allow or dismiss")
	return cmd
}

func runApprovalRespond(ctx context.Context, a *app, id, option string) error {
	answered, err := a.daemon().Respond(ctx, id, option)
	switch {
	case err != nil:
		return err
	case answered.Rule != nil:
		return a.result("Added rule %s: %s", answered.Rule.ID, describeRule(*answered.Rule))
	}
	return a.result("Answered %s with %s: %s", id, option, answered.Approval.Title)
}
