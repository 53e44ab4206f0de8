package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/launcher"
)

type eventsOptions struct {
	sandbox, since   string
	asJSON, noFollow bool
}

func newEventsCommand(a *app) *cobra.Command {
	var o eventsOptions
	cmd := &cobra.Command{
		Use:     "events",
		Short:   "Print changes to sandboxes, templates, secrets and rules as they happen",
		Example: "  sbx events --json\n  sbx events --since 24h --no-follow --sandbox claude-shop",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runEvents(cmd.Context(), a, o) },
	}
	cmd.Flags().StringVar(&o.sandbox, "sandbox", "", "only those of the sandbox with this `NAME`, which need not exist")
	cmd.Flags().StringVar(&o.since, "since", "", "begin at this `TIME`: an age (24h), an RFC 3339 time or Unix seconds")
	cmd.Flags().BoolVar(&o.noFollow, "no-follow", false, "print the stored events and end")
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func runEvents(ctx context.Context, a *app, o eventsOptions) (err error) {
	query := api.EventQuery{Sandbox: o.sandbox, Follow: !o.noFollow}
	if o.since != "" {
		if query.Since, err = parseMoment(o.since, time.Now()); err != nil {
			return fmt.Errorf("--since: %w", err)
		}
	} else if query.Follow {
		query.Since = time.Now()
	}
	show := func(e event.Event) error {
		if query.After = e.ID; o.asJSON {
			return output.WriteLine(a.stdout, e)
		}
		line := fmt.Sprintf("%s %s %s %s", e.Time.Local().Format(time.RFC3339), e.Type, e.Name, e.Action)
		if e.Detail != "" {
			line += ": " + output.Truncate(e.Detail, 100)
		}
		if e.Type != event.Sandbox && e.Sandbox != "" {
			line += " (sandbox " + e.Sandbox + ")"
		}
		if e.Reason != "" {
			line += " (" + e.Reason + ")"
		}
		return a.result("%s", line)
	}
	// Nothing happens without a daemon, so wait for the next one, and start none.
	err = a.daemon().Events(ctx, query, show)
	for next := a.runningDaemon(); query.Follow && (errors.Is(err, api.ErrDisconnected) || errors.Is(err, launcher.ErrNotRunning)); {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(250 * time.Millisecond):
			err = next.Events(ctx, query, show)
		}
	}
	return err
}
