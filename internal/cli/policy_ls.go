package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/policy"
)

const (
	resourcesWidth = 60
	// connectAction, followed by a protocol, is what a rule governs.
	connectAction = "net:connect:"
)

type policyLsOptions struct {
	scopeOptions
	kind, source, decision, protocol, createdVia string
	wide, quiet                                  bool
	format                                       output.Format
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
	flags.Bool("include-inactive", false, "") // every rule is active
	hide(flags, "sandbox", "include-inactive")
	flags.Var(oneOf(&o.kind, "all", "network", "http", "command", "filesystem"), "type", "list only the rules of this type")
	flags.Var(oneOf(&o.source, "local", "kit", "org", "api"), "source", "list only the rules from this source")
	flags.Var(oneOf(&o.decision, "allow", "deny"), "decision", "list only the rules with this decision")
	flags.Var(oneOf(&o.protocol, "tcp", "udp"), "protocol", "list only the rules for this protocol")
	flags.Var(oneOf(&o.createdVia, "default", "added", "provisioned", "approval"), "created-via", "list only the rules made in this way")
	flags.BoolVar(&o.wide, "wide", false, "show every column and every resource")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only the IDs")
	formatFlags(cmd, &o.format)
	return cmd
}

func (o policyLsOptions) hides(r ruleRecord) bool {
	differs := func(wanted, have string) bool { return wanted != "" && wanted != "all" && wanted != have }
	return differs(o.kind, r.ResourceType) || differs(o.source, string(r.Origin)) || differs(o.decision, string(r.Decision)) ||
		differs(o.createdVia, r.Provenance.CreatedVia) || o.global && r.rule.Sandbox != "" ||
		o.protocol != "" && !slices.Contains(r.protocols, o.protocol)
}

func runPolicyLs(ctx context.Context, a *app, o policyLsOptions) error {
	current, err := a.daemon().Policy(ctx, o.sandbox)
	if err != nil {
		return err
	}
	rules := slices.DeleteFunc(ruleRecords(current), o.hides)
	switch {
	case o.quiet:
		return results(a, rules, func(r ruleRecord) string { return r.ID })
	case o.format.Structured():
		return o.format.Encode(a.stdout, ruleListing{current.Preset, rules})
	case current.Preset == "":
		a.note("%s", noPolicyNotice)
	}
	if len(rules) == 0 {
		return a.result("No rules found. Whatever no rule allows is denied.")
	}
	header, cells := []string{"POLICY", "SOURCE", "APPLIES TO", "SUMMARY", "RULE_ID"}, ruleRecord.briefCells
	if o.wide {
		header, cells = wideRuleColumns(), ruleRecord.wideCells
	}
	var rows [][]string
	for _, r := range rules {
		rows = append(rows, cells(r))
	}
	return output.WriteTable(a.stdout, header, rows)
}

func wideRuleColumns() []string {
	return []string{"SOURCE", "CREATED VIA", "APPLIES TO", "POLICY", "POLICY_ID", "RULE", "RULE_ID", "TYPE", "METHOD", "PATH", "DECISION", "PROTOCOLS", "RESOURCES"}
}

func (r ruleRecord) briefCells() []string {
	return []string{r.policyName, string(r.Origin), r.AppliesTo, cmp.Or(r.summary, string(r.Decision)+" "+describeRequests(r.rule)+summarise(r.Resources)), r.ID}
}

func (r ruleRecord) wideCells() []string {
	method, path, _ := strings.Cut(strings.TrimSuffix(describeRequests(r.rule), " on "), " ")
	return []string{
		string(r.Origin), r.Provenance.CreatedVia, r.AppliesTo, r.policyName, r.PolicyID, r.Name, r.ID, r.ResourceType,
		cmp.Or(method, "-"), cmp.Or(path, "-"), string(r.Decision), strings.Join(r.protocols, ","), strings.Join(r.Resources, ", "),
	}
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
	}
	return string(rule.Source)
}

type ruleListing struct {
	Preset string       `json:"preset"`
	Rules  []ruleRecord `json:"rules"`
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
	api.HTTPMatch
	Kit    string `json:"kit,omitempty"`
	Preset string `json:"preset,omitempty"`
	// TimeoutSeconds is a command rule's time limit.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`

	summary    string
	rule       policy.Rule
	policyName string
	protocols  []string
}

func ruleRecords(current api.Policy) []ruleRecord {
	records := []ruleRecord{}
	for _, rule := range current.Rules {
		records = append(records, newRuleRecord(rule, slices.Contains(current.Approved, rule.ID)))
	}
	for _, rule := range current.Commands {
		records = append(records, newCommandRecord(rule))
	}
	return records
}

func newRuleRecord(rule policy.Rule, approved bool) ruleRecord {
	r := ruleRecord{
		ID: rule.ID, Name: cmp.Or(rule.Name, rule.ID), PolicyID: string(rule.Source) + "-policy", Scope: "global", AppliesTo: "all",
		ResourceType: "network", Decision: rule.Effect, Resources: output.List(rule.Resources),
		Origin: rule.Source, Layer: rule.Source, Status: "active", Editable: rule.Source == policy.SourceLocal || rule.Source == policy.SourceAPI,
		HTTPMatch: api.HTTPMatch{Methods: rule.Methods, Path: rule.Path, Query: rule.Query}, Kit: rule.Kit, Preset: rule.Preset,
		rule: rule, protocols: []string{"tcp"},
	}
	if rule.Sandbox != "" {
		r.Scope = "sandbox:" + rule.Sandbox
		r.AppliesTo = r.Scope
	}
	if rule.IsHTTP() {
		r.ResourceType = "http"
	} else if rule.Effect == policy.Deny {
		r.protocols = append(r.protocols, "udp")
	}
	for _, protocol := range r.protocols {
		r.Actions = append(r.Actions, connectAction+protocol)
	}
	if rule.Kit != "" {
		r.PolicyID = "kit:" + rule.Kit
	}
	r.policyName = cmp.Or(rule.Preset, rule.Kit, r.PolicyID)
	switch {
	case !r.Editable:
		r.Provenance.CreatedVia = "provisioned"
	case rule.Preset != "":
		r.Provenance.CreatedVia = "default"
	case approved:
		r.Provenance.CreatedVia = "approval"
	default:
		r.Provenance.CreatedVia = "added"
	}
	return r
}
