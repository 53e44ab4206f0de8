package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
)

type policyLogOptions struct {
	sandbox, kind           string
	limit                   uint32
	quiet, requests, follow bool
	format                  output.Format
}

func newPolicyLogCommand(a *app) *cobra.Command {
	var o policyLogOptions
	cmd := &cobra.Command{
		Use:     "log [SANDBOX]",
		Short:   "Show which hosts were blocked and allowed, and by which rule",
		Example: "  sbx policy log\n  sbx policy log claude-shop --limit 10 --json\n  sbx policy log claude-shop --follow",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				o.sandbox = args[0]
			}
			switch limited := cmd.Flags().Changed("limit"); {
			case o.follow && !limited:
				o.limit = followedRecords
			case o.requests && !limited:
				o.limit = listedRecords
			}
			switch {
			case o.follow:
				return followRecords(cmd.Context(), a, o)
			case o.requests:
				return listRecords(cmd.Context(), a, o)
			}
			return runPolicyLog(cmd.Context(), a, o)
		},
	}
	flags := cmd.Flags()
	flags.Uint32Var(&o.limit, "limit", 0, "show only the newest `N` entries; 0 is all")
	flags.BoolVar(&o.requests, "requests", false, fmt.Sprintf("list the newest %d connections and requests instead of counts", listedRecords))
	flags.BoolVarP(&o.follow, "follow", "f", false, fmt.Sprintf("print the newest %d connections and requests, then each new one", followedRecords))
	flags.Var(oneOf(&o.kind, "all", "network"), "type", "")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "")
	hide(flags, "type", "quiet")
	formatFlags(cmd, &o.format)
	return cmd
}

func runPolicyLog(ctx context.Context, a *app, o policyLogOptions) error {
	log, err := a.daemon().PolicyLog(ctx, o.sandbox, int(o.limit))
	switch {
	case err != nil:
		return err
	case o.quiet:
		return results(a, append(log.Blocked, log.Allowed...), func(entry api.HostLog) string { return entry.Host })
	case o.format.Structured():
		log.Allowed, log.Blocked = output.List(log.Allowed), output.List(log.Blocked)
		return o.format.Encode(a.stdout, log)
	case len(log.Blocked)+len(log.Allowed) == 0:
		return a.result("No requests have been logged.")
	}
	separator := ""
	for _, section := range []struct {
		title   string
		entries []api.HostLog
	}{{"Blocked requests:", log.Blocked}, {"Allowed requests:", log.Allowed}} {
		if len(section.entries) == 0 {
			continue
		}
		var rows [][]string
		for _, e := range section.entries {
			rows = append(rows, []string{
				cmp.Or(e.Sandbox, e.SandboxID), "network", e.Host, e.ProxyType, cmp.Or(e.Rule, "-"), cmp.Or(e.Reason, "-"),
				e.LastSeen.Local().Format(time.DateTime), strconv.FormatInt(e.Count, 10),
			})
		}
		fmt.Fprintln(a.stdout, separator+section.title)
		if err := output.WriteTable(a.stdout, []string{"SANDBOX", "TYPE", "HOST", "PROXY", "RULE", "REASON", "LAST SEEN", "COUNT"}, rows); err != nil {
			return err
		}
		separator = "\n"
	}
	return nil
}
