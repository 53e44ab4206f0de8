package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/policy"
)

const resourcesWidth = 60

type policyLsOptions struct {
	scopeOptions
	kind, source, decision string
	wide, quiet            bool
	format                 output.Format
}

func newPolicyLsCommand(a *app) *cobra.Command {
	var o policyLsOptions
	cmd := &cobra.Command{
		Use: "ls [SANDBOX]", Aliases: []string{"list"},
		Short:   "List all rules, or those that apply to a sandbox",
		Example: "  sbx policy ls\n  sbx policy ls claude-shop --wide --decision deny",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := o.take(cmd, args, 0); err != nil {
				return err
			}
			return runPolicyLs(cmd.Context(), a, o)
		},
	}
	flags := cmd.Flags()
	o.bind(flags, "")
	flags.Var(oneOf(&o.kind, "all", "network"), "type", "")
	hide(flags, "sandbox", "type")
	flags.Var(oneOf(&o.source, "local", "kit", "org"), "source", "list only the rules from this source")
	flags.Var(oneOf(&o.decision, "allow", "deny"), "decision", "list only the rules with this decision")
	flags.BoolVar(&o.wide, "wide", false, "show every resource of each rule")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only the IDs")
	formatFlags(cmd, &o.format)
	return cmd
}

func runPolicyLs(ctx context.Context, a *app, o policyLsOptions) error {
	current, err := a.daemon().Policy(ctx, o.sandbox)
	if err != nil {
		return err
	}
	rules := slices.DeleteFunc(current.Rules, func(rule policy.Rule) bool {
		return o.source != "" && o.source != string(rule.Source) ||
			o.decision != "" && o.decision != string(rule.Effect) ||
			o.global && rule.Sandbox != ""
	})
	switch {
	case o.quiet:
		return results(a, rules, func(rule policy.Rule) string { return rule.ID })
	case o.format.Structured():
		listing := struct {
			Preset string       `json:"preset"`
			Rules  []ruleRecord `json:"rules"`
		}{current.Preset, []ruleRecord{}}
		for _, rule := range rules {
			listing.Rules = append(listing.Rules, newRuleRecord(rule))
		}
		return o.format.Encode(a.stdout, listing)
	case current.Preset == "":
		a.note("%s", noPolicyNotice)
	}
	if len(rules) == 0 {
		return a.result("No rules found. Whatever no rule allows is denied.")
	}
	var rows [][]string
	for _, rule := range rules {
		resources := strings.Join(rule.Resources, ", ")
		if !o.wide {
			resources = summarise(rule.Resources)
		}
		rows = append(rows, []string{rule.ID, ruleSource(rule), cmp.Or(rule.Sandbox, "(all)"), string(rule.Effect), resources})
	}
	return output.WriteTable(a.stdout, []string{"ID", "SOURCE", "APPLIES TO", "DECISION", "RESOURCES"}, rows)
}

func summarise(resources []string) string {
	for shown := 1; shown < len(resources); shown++ {
		if len(strings.Join(resources[:shown+1], ", ")) > resourcesWidth {
			return fmt.Sprintf("%s and %d more (--wide)", strings.Join(resources[:shown], ", "), len(resources)-shown)
		}
	}
	return strings.Join(resources, ", ")
}

func ruleSource(rule policy.Rule) string {
	switch {
	case rule.Preset != "":
		return "preset " + rule.Preset
	case rule.Kit != "":
		return "kit " + rule.Kit
	case rule.Source == policy.SourceLocal:
		return "user"
	}
	return string(rule.Source)
}

type ruleRecord struct {
	ID           string        `json:"id"`
	Name         string        `json:"name"`
	PolicyID     string        `json:"policy_id"`
	Scope        string        `json:"scope"`
	AppliesTo    string        `json:"applies_to"`
	ResourceType string        `json:"resource_type"`
	Decision     policy.Effect `json:"decision"`
	Resources    []string      `json:"resources"`
	Origin       policy.Source `json:"origin"`
	Layer        policy.Source `json:"layer"`
	Status       string        `json:"status"`
	Editable     bool          `json:"editable"`
	Provenance   struct {
		CreatedVia string `json:"created_via"`
	} `json:"provenance"`
	Actions []string `json:"actions"`
	Kit     string   `json:"kit,omitempty"`
	Preset  string   `json:"preset,omitempty"`
}

func newRuleRecord(rule policy.Rule) ruleRecord {
	record := ruleRecord{
		ID: rule.ID, Name: cmp.Or(rule.Name, rule.ID), PolicyID: "local-policy", Scope: "global", AppliesTo: "all",
		ResourceType: "network", Decision: rule.Effect, Resources: output.List(rule.Resources),
		Origin: rule.Source, Layer: rule.Source, Status: "active", Editable: rule.Source == policy.SourceLocal,
		Actions: []string{"net:connect:tcp"}, Kit: rule.Kit, Preset: rule.Preset,
	}
	if rule.Sandbox != "" {
		record.Scope = "sandbox:" + rule.Sandbox
		record.AppliesTo = record.Scope
	}
	switch {
	case rule.Preset != "":
		record.Provenance.CreatedVia = "default"
	case rule.Kit != "":
		record.PolicyID, record.Provenance.CreatedVia = "kit:"+rule.Kit, "provisioned"
	default:
		record.Provenance.CreatedVia = "added"
	}
	return record
}
