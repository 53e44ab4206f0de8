package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
)

type policyCheckOptions struct {
	scopeOptions
	target, method, protocol string
	verbose                  bool
	format                   output.Format
}

func newPolicyCheckCommand(a *app) *cobra.Command {
	const networkExample, httpExample = "  sbx policy check network example.com --sandbox claude-shop", "  sbx policy check http https://example.com/items --method POST"
	connection, request := policyCheckOptions{protocol: "tcp"}, policyCheckOptions{protocol: "tcp"}
	network := connection.command(a, "network TARGET", "Check a host, host:port, address or URL; the port is 443 unless given", networkExample)
	network.Flags().Var(oneOf(&connection.protocol, "tcp", "udp"), "protocol", "UDP is always blocked")
	http := request.command(a, "http URL", "Check one HTTP request", httpExample)
	http.Flags().StringVar(&request.method, "method", "GET", "the request's `METHOD`")
	return group("check", "Ask what the rules would decide; a denial exits 1", networkExample, network, http, newCommandCheckCommand(a))
}

func (o *policyCheckOptions) command(a *app, use, summary, example string) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: summary, Example: example,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := o.take(cmd, args, 1); err != nil {
				return err
			}
			if cmd.Flags().Changed("method") && o.method == "" {
				return usageError(cmd, errors.New("--method is empty"))
			}
			o.target = args[0]
			return runPolicyCheck(cmd.Context(), a, *o)
		},
	}
	o.bind(cmd.Flags(), "also apply the rules of this `SANDBOX` and its kits")
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false, "also show the reason and the rule")
	formatFlags(cmd, &o.format)
	return cmd
}

type checkRecord struct {
	Allowed       bool   `json:"allowed"`
	Type          string `json:"type"`
	Action        string `json:"action"`
	Target        string `json:"target"`
	ResourceValue string `json:"resource_value"`
	Reason        string `json:"reason"`
	Rule          string `json:"rule"`
	DenyKind      string `json:"deny_kind"`
	Inspect       bool   `json:"inspect,omitempty"`
}

func runPolicyCheck(ctx context.Context, a *app, o policyCheckOptions) error {
	result, err := a.daemon().CheckPolicy(ctx, api.CheckRequest{Sandbox: o.sandbox, Target: o.target, Method: o.method})
	if err != nil {
		return err
	}
	if o.protocol == "udp" {
		result = api.CheckResult{Target: result.Target, Reason: "UDP is always blocked", DenyKind: "protocol"}
	}
	if o.format.Structured() {
		err = o.format.Encode(a.stdout, newCheckRecord(o, result))
	} else {
		err = printCheck(a, o, result)
	}
	if err == nil && !result.Allowed {
		return exitStatus(1)
	}
	return err
}

func newCheckRecord(o policyCheckOptions, result api.CheckResult) checkRecord {
	record := checkRecord{
		Allowed: result.Allowed, Type: "network", Action: connectAction + o.protocol, Target: result.Target,
		ResourceValue: result.Target, Reason: result.Reason, DenyKind: result.DenyKind, Inspect: result.Inspect,
	}
	if o.method != "" {
		record.Type = "http"
	}
	if result.Rule != nil {
		record.Rule = cmp.Or(result.Rule.ID, result.Rule.Name)
	}
	return record
}

func printCheck(a *app, o policyCheckOptions, result api.CheckResult) error {
	lines := []string{"Denied: " + result.Target}
	if result.Allowed {
		lines[0] = "Allowed: " + result.Target
	}
	if result.Allowed && result.Inspect && o.method == "" {
		a.note("HTTP rules decide each request to this host; ask about one with: sbx policy check http URL")
	}
	if o.verbose || !result.Allowed {
		lines = append(lines, "Reason: "+result.Reason)
		if result.Rule != nil {
			rule := *result.Rule
			rule.Resources = []string{result.Pattern}
			lines = append(lines, fmt.Sprintf("Decided by: %s %s", rule.Effect, citeRule(rule)))
		}
	}
	return results(a, lines, func(line string) string { return line })
}
