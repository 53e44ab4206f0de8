package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/policy"
)

func newPolicyCommand(a *app) *cobra.Command {
	const allow, deny, rm = "  sbx policy allow network example.com:443", "  sbx policy deny network '**.example.com' --sandbox claude-shop", "  sbx policy rm network --resource example.com:443"
	old := newPolicyInitCommand(a, "set-default")
	old.Hidden = true
	cmd := group("policy", "Choose which hosts and commands are allowed", "  sbx policy log\n"+allow,
		newPolicyInitCommand(a, "init"), old,
		group("allow", "Add a rule that allows", allow, newRuleCommand(a, policy.Allow, "Allow connections to hosts", allow), newCommandRuleCommand(a, policy.Allow)),
		group("deny", "Add a rule that denies", deny, newRuleCommand(a, policy.Deny, "Deny connections to hosts", deny), newCommandRuleCommand(a, policy.Deny)),
		group("rm", "Remove rules", rm, newPolicyRmCommand(a, rm), newCommandRuleRmCommand(a)),
		newPolicyLsCommand(a), newPolicyInspectCommand(a), newPolicyCheckCommand(a), newPolicyResetCommand(a),
		newApprovalCommand(a), newPolicyLogCommand(a), newPolicySuggestCommand(a))
	cmd.AddCommand(cloudCommands("refresh", "profile")...)
	return cmd
}

func newPolicyInitCommand(a *app, name string) *cobra.Command {
	return &cobra.Command{
		Use:   name + " " + strings.Join(policy.Presets(), "|"),
		Short: "Choose the starting rules",
		Long: `Choose the starting rules for every sandbox:
  allow-all   every public host
  balanced    model APIs, code hosts and package registries
  deny-all    only what kits and your own rules allow

Choosing again replaces the earlier preset and keeps all other rules.`,
		Example:   "  sbx policy init balanced",
		ValidArgs: policy.Presets(),
		Args:      arguments(1, 1),
		RunE:      func(cmd *cobra.Command, args []string) error { return runPolicyInit(cmd.Context(), a, args[0]) },
	}
}

func runPolicyInit(ctx context.Context, a *app, preset string) error {
	if _, err := policy.Preset(preset); err != nil {
		return err
	}
	if err := a.daemon().ChoosePreset(ctx, preset); err != nil {
		return err
	}
	return a.result("The network policy starts from %s", preset)
}

func newPolicyResetCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "reset",
		Short:   "Remove the preset, all your rules and the waiting approvals, and stop the daemon",
		Long:    "Remove the preset, all your rules and the waiting approvals, and stop the daemon.\nKits' rules and the log stay. Running sandboxes have no network until the daemon starts again.",
		Example: "  sbx policy reset -f",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runPolicyReset(cmd.Context(), a, force) },
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask")
	return cmd
}

func runPolicyReset(ctx context.Context, a *app, force bool) error {
	if err := a.confirm(ctx, force, "Remove the preset and all your rules, each sandbox's denies included, and stop the daemon?"); err != nil {
		return err
	}
	if err := a.daemon().ResetPolicy(ctx); err != nil {
		return err
	}
	if err := a.result("Removed the preset and all your rules"); err != nil {
		return err
	}
	if err := runDaemonStop(ctx, a); err != nil {
		return err
	}
	a.note("running sandboxes have no network until the daemon starts again; to start it and choose a preset, run: sbx policy init balanced")
	return nil
}

// scopeOptions picks one sandbox, or all.
type scopeOptions struct {
	sandbox string
	global  bool
}

func (o *scopeOptions) bind(flags *pflag.FlagSet, usage string) {
	flags.Func("sandbox", usage, func(name string) error {
		// An unset shell variable must not widen a rule or a secret to every sandbox.
		if o.sandbox = name; name == "" {
			return errors.New("the name is empty")
		}
		return nil
	})
	flags.BoolVarP(&o.global, "global", "g", false, "list only the global ones")
	hide(flags, "global")
}

// take reads the old form, in which a sandbox comes before the last count arguments.
func (o *scopeOptions) take(cmd *cobra.Command, args []string, count int) ([]string, error) {
	if len(args) > count {
		if o.sandbox != "" || o.global || args[0] == "" {
			return nil, arguments(0, count)(cmd, args)
		}
		o.sandbox, args = args[0], args[1:]
	}
	if o.global && o.sandbox != "" {
		return nil, usageError(cmd, errors.New("--global and --sandbox exclude each other"))
	}
	return args, nil
}

func describeScope(sandbox string) string {
	if sandbox == "" {
		return "all sandboxes"
	}
	return "sandbox " + sandbox
}
