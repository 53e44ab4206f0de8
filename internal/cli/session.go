package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/plaintext"
)

func newSessionCommand(a *app) *cobra.Command {
	return group("session", "List and remove the sessions of chats, programs and deployments",
		"  sbx session ls\n  sbx session rm sesn_abc", newSessionLsCommand(a), newSessionRmCommand(a))
}

func newSessionLsCommand(a *app) *cobra.Command {
	var format output.Format
	var all, quiet bool
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List sessions, newest first",
		Example: "  sbx session ls\n  sbx session ls --all --json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			sessions, err := a.daemon().Resources(cmd.Context(), "session", all)
			whole, rows := []map[string]any{}, [][]string{}
			for _, s := range sessions {
				agent, _ := s.Fields["agent"].(map[string]any)
				title, _ := s.Fields["title"].(string)
				if s.ArchivedAt != nil {
					s.Status = "archived"
				}
				whole = append(whole, s.Fields)
				rows = append(rows, []string{s.ID, fmt.Sprint(agent["name"]), s.Status, timeAgo(s.UpdatedAt), output.Truncate(title, 50)})
			}
			switch {
			case err != nil:
				return err
			case format.Structured():
				return format.Encode(a.stdout, whole)
			case quiet:
				return results(a, sessions, func(s api.Resource) string { return s.ID })
			case len(rows) == 0:
				return a.result("No sessions found. Start one with: sbx chat claude")
			}
			return output.WriteTable(a.stdout, []string{"ID", "AGENT", "STATUS", "UPDATED", "TITLE"}, rows)
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include archived sessions")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the IDs")
	formatFlags(cmd, &format)
	return cmd
}

func newSessionRmCommand(a *app) *cobra.Command {
	var format output.Format
	var force bool
	cmd := &cobra.Command{
		Use: "rm ID...", Aliases: []string{"remove"},
		Short:   "Remove sessions, with their events and sandboxes",
		Example: "  sbx session rm -f sesn_abc",
		Args:    arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, ids []string) error {
			if err := a.confirm(cmd.Context(), force, fmt.Sprintf("Remove %s, with the events and the sandbox's files?", plaintext.Some(ids))); err != nil {
				return err
			}
			return a.removeEach(cmd.Context(), "Session", ids, format, func(ctx context.Context, id string) (string, error) {
				_, err := a.daemon().Resource(ctx, http.MethodDelete, api.ResourcePath("session", id), nil)
				return id, err
			})
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask")
	formatFlags(cmd, &format)
	return cmd
}
