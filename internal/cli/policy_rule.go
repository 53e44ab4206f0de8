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

With --method the rule is about some requests only. Such an allow admits only
its matches, and such a deny narrows what other rules allow.

A rule applies at once, to running sandboxes too. A deny always beats an allow.`

// httpOptions narrows a rule to some requests.
type httpOptions struct{ api.HTTPMatch }

func (o *httpOptions) bindHTTP(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.Methods, "method", nil, "only requests with these comma-separated `METHODS`, or ANY")
	flags.StringVar(&o.Path, "path", "", "only requests for this `GLOB`: * is one segment, ** any depth; needs --method")
	flags.StringArrayVar(&o.Query, "query", nil, "only requests with this `name=value` in the query; repeatable; needs --method")
}

func (o *httpOptions) checkHTTP(cmd *cobra.Command) error {
	switch given := cmd.Flags().Changed; {
	// An unset shell variable must not widen a rule.
	case given("method") && len(o.Methods) == 0:
		return usageError(cmd, errors.New("--method is empty"))
	case given("path") && o.Path == "":
		return usageError(cmd, errors.New("--path is empty"))
	case !given("method") && (given("path") || given("query")):
		return hint.With(errors.New("--path and --query need --method"), "add --method ANY for every method")
	}
	return policy.Rule{Effect: policy.Deny, Methods: o.Methods, Path: o.Path, Query: o.Query}.Check()
}

// describeRequests is empty for a rule about whole hosts.
func describeRequests(rule policy.Rule) string {
	if !rule.IsHTTP() {
		return ""
	}
	requests := cmp.Or(strings.Join(rule.Methods, ","), "ANY") + " " + cmp.Or(rule.Path, "/**")
	if len(rule.Query) > 0 {
		requests += "?" + strings.Join(rule.Query, "&")
	}
	return requests + " on "
}

func describeRule(rule policy.Rule) string {
	return fmt.Sprintf("%s %s%s for %s", rule.Effect, describeRequests(rule), strings.Join(rule.Resources, ", "), describeScope(rule.Sandbox))
}

// citeRule names a rule in passing.
func citeRule(rule policy.Rule) string {
	return fmt.Sprintf("rule %s (%s, for %s: %s)", rule.ID, ruleSource(rule), describeScope(rule.Sandbox),
		describeRequests(rule)+output.Truncate(strings.Join(rule.Resources, ", "), 80))
}

type ruleOptions struct {
	scopeOptions
	httpOptions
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
			if err := o.checkHTTP(cmd); err != nil {
				return err
			}
			o.resources = args[0]
			return runAddRule(cmd.Context(), a, o)
		},
	}
	o.bind(cmd.Flags(), "apply to this `SANDBOX` only, instead of all")
	o.bindHTTP(cmd.Flags())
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
	return a.addRule(ctx, api.RuleRequest{Effect: o.effect, Resources: resources, Sandbox: o.sandbox, HTTPMatch: o.HTTPMatch}, a.result)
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
	err = announce("%s rule %s: %s", verb, added.Rule.ID, describeRule(added.Rule))
	for _, other := range added.Wider {
		a.warn("%s already allows every request, and an allow does not narrow it; remove that one, or add a deny", citeRule(other))
	}
	for _, other := range added.Opposed {
		switch rule := citeRule(other); {
		case request.Effect == policy.Deny:
			a.note("where they overlap, this deny beats allow %s", rule)
		case other.Source == policy.SourceLocal, other.Source == policy.SourceAPI:
			a.warn("deny %s still wins where they overlap; remove it with: sbx policy rm network --id %s", rule, other.ID)
		default:
			a.warn("deny %s still wins where they overlap, and only its source can change it", rule)
		}
	}
	return err
}

type policyRmOptions struct {
	scopeOptions
	httpOptions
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
			if err := o.checkHTTP(cmd); err != nil {
				return err
			}
			if o.id != "" && len(o.Methods) > 0 {
				return usageError(cmd, errors.New("--method goes with --resource; --id removes a whole rule"))
			}
			return runPolicyRm(cmd.Context(), a, o)
		},
	}
	o.bind(cmd.Flags(), "change the rules of this `SANDBOX` instead of the global ones")
	cmd.Flags().StringVar(&o.id, "id", "", "remove the rule with this `ID`")
	cmd.Flags().StringArrayVar(&o.resources, "resource", nil, "remove these comma-separated `RESOURCES` from the rules that have them")
	o.bindHTTP(cmd.Flags())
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
		requests := describeRequests(policy.Rule{Methods: o.Methods, Path: o.Path, Query: o.Query})
		question = fmt.Sprintf("Remove %s%s from the rules for %s?", requests, strings.Join(resources, ", "), describeScope(o.sandbox))
	}
	if err := a.confirm(ctx, o.force, question); err != nil {
		return err
	}
	changed, err := a.daemon().RemoveRules(ctx, api.RuleRemoval{ID: o.id, Resources: resources, Sandbox: o.sandbox, HTTPMatch: o.HTTPMatch})
	if err != nil {
		return err
	}
	return results(a, changed, func(rule policy.Rule) string {
		return fmt.Sprintf("Removed from rule %s: %s", rule.ID, describeRule(rule))
	})
}
