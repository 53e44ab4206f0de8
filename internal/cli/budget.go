package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
)

// parseTokens also takes thousands and millions.
func parseTokens(text string) (int64, error) {
	digits, unit := strings.ToLower(text), int64(1)
	if rest, ok := strings.CutSuffix(digits, "k"); ok {
		digits, unit = rest, 1e3
	} else if rest, ok := strings.CutSuffix(digits, "m"); ok {
		digits, unit = rest, 1e6
	}
	count, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || count < 1 || count > api.MostTokens/unit || digits[0] == '+' {
		return 0, errors.New("give a whole number of tokens above 0, such as 50000, 500k or 20m")
	}
	return count * unit, nil
}

func newBudgetCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "budget SANDBOX [TOKENS|off]",
		Short: "Show, raise or lift a sandbox's token budget",
		Long: `Show, raise or lift a sandbox's token budget, which --max-tokens sets at first. It counts
all the tokens of the sandbox's life: input, output and cached. Once they reach the
budget, its requests to models are refused. A change applies at once.`,
		Example: "  sbx budget claude-shop\n  sbx budget claude-shop 20m\n  sbx budget claude-shop off",
		Args:    arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 1 {
				return showBudget(cmd.Context(), a, args[0])
			}
			var maxTokens int64
			if args[1] != "off" {
				if maxTokens, err = parseTokens(args[1]); err != nil {
					return usageError(cmd, fmt.Errorf("%q is not a budget: %w", args[1], err))
				}
			}
			budget, err := a.daemon().SetBudget(cmd.Context(), args[0], maxTokens)
			if err != nil {
				return err
			}
			return a.result("Sandbox %s %s", budget.Sandbox, describeBudget(budget))
		},
	}
}

func showBudget(ctx context.Context, a *app, name string) error {
	box, err := a.daemon().Sandbox(ctx, name)
	if err != nil {
		return err
	}
	usage, err := a.daemon().Usage(ctx, box.ID, time.Now())
	if err != nil {
		return err
	}
	var budget api.Budget
	if len(usage.Budgets) > 0 {
		budget = usage.Budgets[0]
	}
	return a.result("Sandbox %s %s", box.Name, describeBudget(budget))
}

func describeBudget(b api.Budget) string {
	switch {
	case b.MaxTokens == 0:
		return "has no token budget"
	case b.UsedTokens >= b.MaxTokens:
		return fmt.Sprintf("has used %d of its %d tokens, so its requests to models are refused", b.UsedTokens, b.MaxTokens)
	}
	return fmt.Sprintf("has used %d of its %d tokens", b.UsedTokens, b.MaxTokens)
}

// renewBudget applies --max-tokens to a sandbox that exists.
func (a *app) renewBudget(ctx context.Context, o *order, box *api.SandboxDetail) error {
	if o.maxTokens == 0 {
		return nil
	}
	budget, err := a.daemon().SetBudget(ctx, box.ID, o.maxTokens)
	if err == nil && !o.quiet {
		a.note("sandbox %s %s", box.Name, describeBudget(budget))
	}
	return err
}
