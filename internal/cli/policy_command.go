package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/commandrule"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/policy"
)

const commandPatternHelp = `PATTERN is the first words of a command, as one argument; * is any text.
Each command of a script is matched alone, and a deny always beats an allow.
What no rule matches runs, unless the setting command.unmatched is deny.

The rules bind exec, SSH, the API and the tool calls of claude's sessions.
They guard against mistakes. The sandbox is the boundary.`

func newCommandRuleCommand(a *app, effect policy.Effect) *cobra.Command {
	var scope scopeOptions
	request := api.CommandRuleRequest{Effect: effect}
	cmd := &cobra.Command{
		Use: "command PATTERN", Short: "Refuse commands that pass through sbx",
		Example: "  sbx policy deny command 'git push *--force*'",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := scope.take(cmd, args, 1); err != nil {
				return err
			}
			request.Pattern, request.Sandbox = args[0], scope.sandbox
			rule, err := a.daemon().AddCommandRule(cmd.Context(), request)
			if err != nil {
				return err
			}
			return a.result("Set rule %s: %s for %s", rule.ID, rule, describeScope(rule.Sandbox))
		},
	}
	scope.bind(cmd.Flags(), "apply to this `SANDBOX` only, instead of all")
	if effect == policy.Allow {
		cmd.Short, cmd.Example = "Allow commands that pass through sbx, or limit their time", "  sbx policy allow command 'npm test' --timeout 5m"
		cmd.Flags().DurationVar(&request.Timeout, "timeout", 0, "stop such a command after this `DURATION`")
	}
	cmd.Long = cmd.Short + ".\n\n" + commandPatternHelp
	return cmd
}

func newCommandRuleRmCommand(a *app) *cobra.Command {
	var o policyRmOptions
	var pattern string
	cmd := &cobra.Command{
		Use: "command --id ID | --resource PATTERN", Short: "Remove a command rule",
		Example: "  sbx policy rm command --resource 'npm test'",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if (o.id == "") == (pattern == "") {
				return usageError(cmd, errors.New("give either --id or --resource; `sbx policy ls` shows both"))
			}
			return runCommandRuleRm(cmd.Context(), a, o, commandrule.Tidy(pattern))
		},
	}
	o.bind(cmd.Flags(), "change the rules of this `SANDBOX` instead of the global ones")
	cmd.Flags().StringVar(&o.id, "id", "", "remove the rule with this `ID`")
	cmd.Flags().StringVar(&pattern, "resource", "", "remove the rules with this `PATTERN`")
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "do not ask")
	return cmd
}

func runCommandRuleRm(ctx context.Context, a *app, o policyRmOptions, pattern string) error {
	current, err := a.daemon().Policy(ctx, o.sandbox)
	if err != nil {
		return err
	}
	rules := slices.DeleteFunc(current.Commands, func(rule commandrule.Rule) bool {
		return rule.ID != o.id && (rule.Pattern != pattern || (rule.Sandbox == "") != (o.sandbox == ""))
	})
	if len(rules) == 0 {
		return hint.With(fmt.Errorf("none of your command rules matches %q", o.id+pattern), "list them with `sbx policy ls --type command`; a sandbox's own need --sandbox")
	}
	var described []string
	for _, rule := range rules {
		described = append(described, fmt.Sprintf("rule %s: %s for %s", rule.ID, rule, describeScope(rule.Sandbox)))
	}
	if err := a.confirm(ctx, o.force, "Remove "+strings.Join(described, ", and ")+"?"); err != nil {
		return err
	}
	for i, rule := range rules {
		if _, err := a.daemon().RemoveCommandRule(ctx, rule.ID); err != nil {
			return err
		}
		_ = a.result("Removed %s", described[i]) // a closed stdout is no reason to skip the rest
	}
	return nil
}

func newCommandCheckCommand(a *app) *cobra.Command {
	var scope scopeOptions
	var format output.Format
	cmd := &cobra.Command{
		Use: "command SCRIPT", Short: "Check a command, written as for a shell, without running it",
		Example: "  sbx policy check command 'make && git push' --sandbox claude-shop",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runCommandCheck(cmd.Context(), a, api.CommandCheck{Sandbox: scope.sandbox, Script: args[0]}, format)
		},
	}
	scope.bind(cmd.Flags(), "also apply the rules of this `SANDBOX`")
	formatFlags(cmd, &format)
	return cmd
}

func runCommandCheck(ctx context.Context, a *app, check api.CommandCheck, format output.Format) error {
	decision, err := a.daemon().CheckCommand(ctx, check)
	switch {
	case err != nil:
	case format.Structured():
		err = format.Encode(a.stdout, decision)
	case decision.Allowed:
		err = a.result("Allowed: %s", decision.Reason)
	default:
		err = a.result("Denied: %s", decision.Reason)
	}
	if err == nil && !decision.Allowed {
		return exitStatus(1)
	}
	return err
}

func newCommandRecord(rule commandrule.Rule) ruleRecord {
	r := newRuleRecord(policy.Rule{ID: rule.ID, Effect: rule.Effect, Source: rule.Source, Sandbox: rule.Sandbox, Resources: []string{rule.Pattern}}, false)
	r.ResourceType, r.Actions, r.protocols, r.summary = "command", []string{"command:run"}, nil, rule.String()
	r.TimeoutSeconds = rule.Timeout.Seconds()
	return r
}
