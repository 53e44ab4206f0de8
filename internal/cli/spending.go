package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
)

func newUsageCommand(a *app) *cobra.Command {
	var since string
	var format output.Format
	cmd := &cobra.Command{
		Use:   "usage [SANDBOX]",
		Short: "Show the tokens, cost, run time and tool calls of sandboxes",
		Long: `Show the tokens, cost, run time and tool calls of sandboxes, removed ones included, by
model and day (UTC). The proxy reads them in the answers of Anthropic's, OpenAI's and
Gemini's APIs, on hosts that it intercepts. Cost needs the setting usage.prices.`,
		Example: "  sbx usage\n  sbx usage claude-shop --since 7d --json",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runUsage(cmd.Context(), a, cmp.Or(args...), since, format)
		},
	}
	cmd.Flags().StringVar(&since, "since", "", "begin on the day of this `TIME`: an age (7d) or a date")
	formatFlags(cmd, &format)
	return cmd
}

func runUsage(ctx context.Context, a *app, sandbox, sinceText string, format output.Format) error {
	since, err := parseMoment(cmp.Or(sinceText, "0"), time.Now().UTC())
	if err != nil {
		return fmt.Errorf("--since: %w", err)
	}
	usage, err := a.daemon().Usage(ctx, sandbox, since)
	if err == nil && sandbox != "" && sinceText == "" && len(usage.Activity) == 0 {
		_, err = a.daemon().Sandbox(ctx, sandbox) // the name may be mistyped
	}
	switch {
	case err != nil:
		return err
	case format.Structured():
		return format.Encode(a.stdout, usage)
	case len(usage.Activity)+len(usage.Budgets) == 0:
		return a.result("No usage is recorded.")
	}
	tables := slices.DeleteFunc([][][]string{tokenTable(usage), activityTable(usage), budgetTable(usage)}, func(rows [][]string) bool { return len(rows) == 1 })
	for i, rows := range tables {
		if i > 0 {
			fmt.Fprintln(a.stdout)
		}
		if err := output.WriteTable(a.stdout, rows[0], rows[1:]); err != nil {
			return err
		}
	}
	var uncounted int64
	for _, t := range usage.Tokens {
		uncounted += t.UncountedRequests
	}
	if uncounted > 0 {
		a.note("%d of the answers told of no tokens, so the real use is higher", uncounted)
	}
	return nil
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func tokenTable(usage api.Usage) [][]string {
	rows := [][]string{{"DAY", "SANDBOX", "MODEL", "REQUESTS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "COST"}}
	add := func(t api.TokenUsage, prefix string) {
		cost := "-"
		if t.Cost != nil {
			cost = fmt.Sprintf("%s%.4f %s", prefix, *t.Cost, usage.Currency)
		}
		rows = append(rows, []string{
			t.Day, t.Sandbox, t.Model, decimal(t.Requests),
			decimal(t.InputTokens), decimal(t.OutputTokens), decimal(t.CacheReadTokens), decimal(t.CacheWriteTokens), cost,
		})
	}
	total, sum, prefix := api.TokenUsage{Day: "total"}, 0.0, ""
	for _, t := range usage.Tokens {
		add(t, "")
		total.Requests += t.Requests
		total.InputTokens += t.InputTokens
		total.OutputTokens += t.OutputTokens
		total.CacheReadTokens += t.CacheReadTokens
		total.CacheWriteTokens += t.CacheWriteTokens
		if t.Cost == nil {
			prefix = "at least "
		} else {
			sum, total.Cost = sum+*t.Cost, &sum
		}
	}
	if len(usage.Tokens) > 1 {
		add(total, prefix)
	}
	return rows
}

func activityTable(usage api.Usage) [][]string {
	rows := [][]string{{"DAY", "SANDBOX", "RUN TIME", "TOOL CALLS"}}
	for _, day := range usage.Activity {
		rows = append(rows, []string{day.Day, day.Sandbox, (time.Duration(day.RunSeconds) * time.Second).String(), decimal(day.ToolCalls)})
	}
	return rows
}

func budgetTable(usage api.Usage) [][]string {
	rows := [][]string{{"SANDBOX", "BUDGET", "USED", "LEFT"}}
	for _, b := range usage.Budgets {
		rows = append(rows, []string{b.Sandbox, decimal(b.MaxTokens), decimal(b.UsedTokens), decimal(max(b.MaxTokens-b.UsedTokens, 0))})
	}
	return rows
}
