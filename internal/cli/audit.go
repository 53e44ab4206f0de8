package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/launcher"
	"github.com/sbx/sbx/internal/timeline"
)

type auditOptions struct {
	query          timeline.Query
	since          string
	asJSON, follow bool
}

func newAuditCommand(a *app) *cobra.Command {
	var o auditOptions
	cmd := &cobra.Command{
		Use:   "audit [SANDBOX]",
		Short: "Show who did what, in one timeline",
		Long: `Show who did what: lifecycle, kits, consent, policy and secret changes, commands,
requests and approvals, oldest first. The sandbox may have been removed.`,
		Example: "  sbx audit claude-shop --since 24h\n  sbx audit --follow --json\n  sbx audit verify",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				o.query.Sandbox = args[0]
			}
			return runAudit(cmd.Context(), a, o)
		},
	}
	cmd.Flags().StringVar(&o.since, "since", "", "begin at this `TIME`: an age (24h), an RFC 3339 time or Unix seconds")
	cmd.Flags().IntVar(&o.query.Tail, "tail", 0, "begin with the last `N` records")
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "go on printing records as they come")
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print one JSON object a line")
	cmd.AddCommand(newAuditVerifyCommand(a))
	return cmd
}

func runAudit(ctx context.Context, a *app, o auditOptions) (err error) {
	if o.query.Tail < 0 {
		return hint.With(fmt.Errorf("--tail: %d is negative", o.query.Tail), "give a number of records, or 0 for all")
	}
	if o.since != "" {
		if o.query.Since, err = parseMoment(o.since, time.Now()); err != nil {
			return fmt.Errorf("--since: %w", err)
		}
	}
	show := func(r timeline.Record) error {
		if o.query.After, o.query.Tail = r.ID, 0; o.asJSON {
			return output.WriteLine(a.stdout, r)
		}
		return a.result("%s", auditLine(r))
	}
	err = a.daemon().Audit(ctx, o.query, o.follow, show)
	// Nothing happens without a daemon, so wait for the next one, and start none.
	for next := a.runningDaemon(); o.follow && (errors.Is(err, api.ErrDisconnected) || errors.Is(err, launcher.ErrNotRunning)); {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(250 * time.Millisecond):
			err = next.Audit(ctx, o.query, true, show)
		}
	}
	if err == nil && o.query.After == 0 && !o.asJSON {
		a.say("No records")
	}
	return err
}

func auditLine(r timeline.Record) string {
	sandbox := r.Sandbox
	if sandbox == "" {
		sandbox = "-"
	}
	line := fmt.Sprintf("%s  %-8s  %-16s  %-9s  %s", r.Time.Local().Format(time.RFC3339), r.Actor, sandbox, r.Kind, r.Action)
	if r.Subject != "" {
		line += " " + output.Truncate(r.Subject, 200)
	}
	if r.Count > 1 {
		line += fmt.Sprintf(" x%d", r.Count)
	}
	if r.Detail != "" {
		line += " (" + output.Truncate(r.Detail, 300) + ")"
	}
	return line
}

func newAuditVerifyCommand(a *app) *cobra.Command {
	var head string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that no record was changed, inserted or removed",
		Long: `Check that no record was changed, inserted or removed, and print the last one's hash.
Whoever can rewrite sbx's state folder can forge a whole chain: keep that hash
elsewhere, and give it to --head later.`,
		Example: "  sbx audit verify\n  sbx audit verify --head \"$(cat /mnt/safe/audit-head)\"",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if head == "" && cmd.Flags().Changed("head") { // as from a file that is gone
				return hint.With(errors.New("--head is empty"), "give the hash that an earlier `sbx audit verify` printed")
			}
			return runAuditVerify(cmd.Context(), a, head, asJSON)
		},
	}
	cmd.Flags().StringVar(&head, "head", "", "also require the record with this `HASH`, from an earlier check")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func runAuditVerify(ctx context.Context, a *app, head string, asJSON bool) error {
	verdict, err := a.daemon().VerifyAudit(ctx, head)
	switch {
	case err != nil:
	case asJSON:
		err = output.JSON.Encode(a.stdout, verdict)
	case !verdict.Intact:
		err = results(a, verdict.Problems, func(problem string) string { return problem })
	case verdict.Records == 0:
		err = a.result("The timeline is empty")
	default:
		err = a.result("The timeline is intact. Records: %d. Head: %s", verdict.Records, verdict.Head)
	}
	if err == nil && !verdict.Intact {
		return hint.With(errors.New("the audit timeline is not intact"), "copy the folder `timeline` from sbx's state as evidence; docs/audit.md says how to begin a new one")
	}
	return err
}
