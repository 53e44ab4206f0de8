package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
)

func bindOnTimeout(flags *pflag.FlagSet, value *string) {
	flags.Var(oneOf(value, api.OnTimeoutStop, api.OnTimeoutDelete), "on-timeout", "what happens when the lifetime ends (default stop)")
}

// parseTTL also takes whole days.
func parseTTL(text string) (time.Duration, error) {
	const mostDays = 3650
	ttl, err := time.ParseDuration(text)
	if days, notDays := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); notDays == nil && strings.HasSuffix(text, "d") && days <= mostDays {
		ttl, err = time.Duration(days)*24*time.Hour, nil
	}
	if err != nil || ttl < time.Second {
		return 0, errors.New("give a number and a unit, such as 90s, 10m, 12h or 7d")
	}
	return ttl, nil
}

func newTTLCommand(a *app) *cobra.Command {
	var request api.TTLRequest
	var format output.Format
	cmd := &cobra.Command{
		Use:   "ttl [SANDBOX] [DURATION|+DURATION|off]",
		Short: "Show, set or extend how long sandboxes last",
		Long: `Show, set or extend how long sandboxes last. DURATION counts from now, +DURATION adds
to the deadline, and off lifts it. With no SANDBOX, list all that have a lifetime.

When the time is up, the sandbox is stopped, and its next start gets the whole time
again; or with --on-timeout delete it is removed, unless it holds commits or changes
to a bucket that exist nowhere else. No folder of yours is ever deleted.`,
		Example: "  sbx ttl\n  sbx ttl claude-shop +30m\n  sbx ttl claude-shop 2h --on-timeout delete",
		Args:    arguments(0, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 2 && strings.HasPrefix(args[0], "+") { // the order of Docker's sbx
				args = []string{args[1], args[0]}
			}
			if len(args) == 2 {
				var text string
				if text, request.Extend = strings.CutPrefix(args[1], "+"); args[1] == "off" {
					request.Off = true
				} else if request.TTL, err = parseTTL(text); err != nil {
					return usageError(cmd, fmt.Errorf("%q is not a lifetime: %w", args[1], err))
				}
			}
			if len(args) == 0 && request.OnTimeout != "" {
				return usageError(cmd, errors.New("--on-timeout needs a sandbox"))
			} else if len(args) == 0 {
				return listLifetimes(cmd.Context(), a, format)
			}
			return runTTL(cmd.Context(), a, args[0], request, format)
		},
	}
	bindOnTimeout(cmd.Flags(), &request.OnTimeout)
	formatFlags(cmd, &format)
	return cmd
}

// lifetimeView has only a name for a sandbox with no lifetime.
type lifetimeView struct {
	Name             string    `json:"name"`
	ExpiresAt        time.Time `json:"expires_at,omitzero"`
	RemainingSeconds *int64    `json:"remaining_seconds,omitempty"`
	TTLSeconds       int64     `json:"ttl_seconds,omitempty"`
	OnTimeout        string    `json:"on_timeout,omitempty"`
}

func viewLifetime(box api.Sandbox) lifetimeView {
	view := lifetimeView{Name: box.Name}
	if l := box.Lifetime; l != nil {
		view.ExpiresAt, view.TTLSeconds, view.OnTimeout = l.ExpiresAt.Truncate(time.Second), int64(l.TTL.Seconds()), l.OnTimeout
		if !l.ExpiresAt.IsZero() {
			view.RemainingSeconds = new(int64(timeLeft(l).Seconds()))
		}
	}
	return view
}

func timeLeft(l *api.Lifetime) time.Duration {
	return max(time.Until(l.ExpiresAt), 0).Round(time.Second)
}

func describeLifetime(l *api.Lifetime) string {
	if l == nil {
		return "has no lifetime, and lasts until you stop it"
	}
	fate := map[string]string{api.OnTimeoutStop: "stopped", api.OnTimeoutDelete: "deleted"}[l.OnTimeout]
	if l.ExpiresAt.IsZero() {
		return fmt.Sprintf("has run out of time, and will be %s %s after its next start", fate, l.TTL)
	}
	return fmt.Sprintf("will be %s in %s, at %s", fate, timeLeft(l), l.ExpiresAt.Local().Format(time.DateTime))
}

func runTTL(ctx context.Context, a *app, name string, request api.TTLRequest, format output.Format) error {
	detail, err := a.daemon().Sandbox(ctx, name)
	box := detail.Sandbox
	if err == nil && request != (api.TTLRequest{}) {
		box, err = a.daemon().SetTTL(ctx, box.ID, request)
	}
	switch {
	case err != nil:
		return err
	case format.Structured():
		return format.Encode(a.stdout, viewLifetime(box))
	}
	return a.result("Sandbox %s %s", box.Name, describeLifetime(box.Lifetime))
}

func listLifetimes(ctx context.Context, a *app, format output.Format) error {
	boxes, err := a.daemon().Sandboxes(ctx)
	if err != nil {
		return err
	}
	views, rows := []lifetimeView{}, [][]string{}
	for _, box := range boxes {
		if l := box.Lifetime; l != nil {
			row := []string{box.Name, box.Status, l.TTL.String() + " from its next start", l.OnTimeout}
			if !l.ExpiresAt.IsZero() {
				row[2] = timeLeft(l).String()
			}
			views, rows = append(views, viewLifetime(box)), append(rows, row)
		}
	}
	switch {
	case format.Structured():
		return format.Encode(a.stdout, views)
	case len(rows) == 0:
		return a.result("No sandbox has a lifetime. Give one with: sbx ttl SANDBOX 30m")
	}
	return output.WriteTable(a.stdout, []string{"SANDBOX", "STATUS", "TIME LEFT", "ON TIMEOUT"}, rows)
}
