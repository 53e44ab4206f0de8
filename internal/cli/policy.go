package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/policy"
)

const resourcesHelp = `RESOURCES is a comma-separated list of:
  example.com        that host on any port, without its subdomains
  example.com:443    that host and port
  *.example.com      one more label; **.example.com is any depth
  192.0.2.0/24       an address or a range
  localhost:3000     this machine, reached from inside as host.docker.internal
  **                 every public host

A rule applies at once, to running sandboxes too. A deny always beats an allow.`

func newPolicyCommand(a *app) *cobra.Command {
	const allow, deny, rm = "  sbx policy allow network example.com:443", "  sbx policy deny network '**.example.com' --sandbox claude-shop", "  sbx policy rm network --resource example.com:443"
	old := newPolicyInitCommand(a, "set-default")
	old.Hidden = true
	cmd := group("policy", "Choose which hosts sandboxes may reach", "  sbx policy log\n"+allow,
		newPolicyInitCommand(a, "init"), old,
		group("allow", "Add a rule that allows", allow, newRuleCommand(a, policy.Allow, "Allow connections to hosts", allow)),
		group("deny", "Add a rule that denies", deny, newRuleCommand(a, policy.Deny, "Deny connections to hosts", deny)),
		group("rm", "Remove rules", rm, newPolicyRmCommand(a, rm)),
		newPolicyLsCommand(a), newPolicyLogCommand(a))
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

type ruleOptions struct {
	scopeOptions
	effect    policy.Effect
	resources string
	protocols []string
}

func newRuleCommand(a *app, effect policy.Effect, summary, example string) *cobra.Command {
	o := ruleOptions{effect: effect}
	cmd := &cobra.Command{
		Use: "network RESOURCES", Short: summary, Long: summary + ".\n\n" + resourcesHelp, Example: example,
		Args: arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			args, err := o.take(cmd, args, 1)
			if err != nil {
				return err
			}
			o.resources = args[0]
			return runAddRule(cmd.Context(), a, o)
		},
	}
	o.bind(cmd.Flags(), "apply to this `SANDBOX` only, instead of all")
	cmd.Flags().StringSliceVar(&o.protocols, "protocol", nil, "`tcp` or udp; UDP is always blocked")
	return cmd
}

func runAddRule(ctx context.Context, a *app, o ruleOptions) error {
	for _, protocol := range o.protocols {
		switch {
		case protocol != "tcp" && protocol != "udp":
			return hint.With(fmt.Errorf("unknown protocol %q", protocol), "use --protocol tcp")
		case protocol == "udp" && o.effect == policy.Allow:
			return hint.With(errors.New("UDP cannot be allowed: only TCP leaves a sandbox"), "drop --protocol to allow TCP")
		}
	}
	resources, err := splitResources(o.resources)
	if err != nil {
		return err
	}
	if len(o.protocols) > 0 && !slices.Contains(o.protocols, "tcp") {
		return a.result("UDP is always blocked, so no rule was added")
	}
	return a.addRule(ctx, api.RuleRequest{Effect: o.effect, Resources: resources, Sandbox: o.sandbox}, a.result)
}

// splitResources reads comma-separated lists, and checks each pattern.
func splitResources(lists ...string) ([]string, error) {
	var resources []string
	for _, list := range lists {
		for resource := range strings.SplitSeq(list, ",") {
			if resource = strings.TrimSpace(resource); resource == "" {
				continue
			}
			if _, err := policy.ParsePattern(resource); err != nil {
				return nil, hint.With(err, "%s", cmp.Or(hint.Of(err), "`sbx policy allow network --help` lists the forms"))
			}
			resources = append(resources, resource)
		}
	}
	if len(lists) > 0 && len(resources) == 0 {
		return nil, hint.With(errors.New("no host is given"), "name one, such as example.com:443")
	}
	return resources, nil
}

func (a *app) addRule(ctx context.Context, request api.RuleRequest, announce func(string, ...any) error) error {
	added, err := a.daemon().AddRule(ctx, request)
	if err != nil {
		return err
	}
	verb := "Added"
	if added.Existed {
		verb = "Already have"
	}
	err = announce("%s rule %s: %s %s for %s", verb, added.Rule.ID, request.Effect, strings.Join(added.Rule.Resources, ", "), describeScope(request.Sandbox))
	for _, other := range added.Opposed {
		rule := fmt.Sprintf("rule %s (%s, for %s: %s)", other.ID, ruleSource(other), describeScope(other.Sandbox), output.Truncate(strings.Join(other.Resources, ", "), 80))
		switch {
		case request.Effect == policy.Deny:
			a.note("where they overlap, this deny beats allow %s", rule)
		case other.Source == policy.SourceLocal:
			a.warn("deny %s still wins where they overlap; remove it with: sbx policy rm network --id %s", rule, other.ID)
		default:
			a.warn("deny %s still wins where they overlap, and only its source can change it", rule)
		}
	}
	return err
}

type policyRmOptions struct {
	scopeOptions
	id        string
	resources []string
	force     bool
}

func newPolicyRmCommand(a *app, example string) *cobra.Command {
	var o policyRmOptions
	cmd := &cobra.Command{
		Use:     "network --id ID | --resource RESOURCES",
		Short:   "Remove a rule, or some hosts from your rules",
		Example: example,
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (o.id == "") == (len(o.resources) == 0) {
				return usageError(cmd, errors.New("give either --id or --resource; `sbx policy ls` shows both"))
			}
			if _, err := o.take(cmd, args, 0); err != nil {
				return err
			}
			return runPolicyRm(cmd.Context(), a, o)
		},
	}
	o.bind(cmd.Flags(), "change the rules of this `SANDBOX` instead of the global ones")
	cmd.Flags().StringVar(&o.id, "id", "", "remove the rule with this `ID`")
	cmd.Flags().StringArrayVar(&o.resources, "resource", nil, "remove these comma-separated `RESOURCES` from the rules that have them")
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "do not ask")
	return cmd
}

func runPolicyRm(ctx context.Context, a *app, o policyRmOptions) error {
	resources, err := splitResources(o.resources...)
	if err != nil {
		return err
	}
	question := "Remove rule " + o.id + "?"
	if o.id == "" {
		question = fmt.Sprintf("Remove %s from the rules for %s?", strings.Join(resources, ", "), describeScope(o.sandbox))
	}
	if err := a.confirm(ctx, o.force, question); err != nil {
		return err
	}
	changed, err := a.daemon().RemoveRules(ctx, api.RuleRemoval{ID: o.id, Resources: resources, Sandbox: o.sandbox})
	if err != nil {
		return err
	}
	return results(a, changed, func(rule policy.Rule) string {
		return fmt.Sprintf("Removed from rule %s: %s %s for %s", rule.ID, rule.Effect, strings.Join(rule.Resources, ", "), describeScope(rule.Sandbox))
	})
}
