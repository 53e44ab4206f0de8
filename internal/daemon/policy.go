package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/audit"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/policy"
)

func (d *daemon) policyRoutes() routeTable {
	return routeTable{
		"GET /v1/policy":           answer(d.listRules),
		"PUT /v1/policy/preset":    answerBody(d.choosePreset),
		"POST /v1/policy/rules":    answerBody(d.addRule),
		"POST /v1/policy/removals": answerBody(d.removeRules),
		"GET /v1/policy/log":       answer(d.policyLog),
	}
}

func (d *daemon) listRules(r *http.Request) (api.Policy, error) {
	scope, err := d.sandboxes.findScope(r.URL.Query().Get("sandbox"))
	if err != nil {
		return api.Policy{}, err
	}
	return api.Policy{Preset: d.rules.current.Load().Preset, Rules: d.rulesIn(scope)}, nil
}

// rulesIn returns the rules that apply to a sandbox or, with none, all rules.
func (d *daemon) rulesIn(scope *entry) []policy.Rule {
	stored, rules := d.rules.current.Load(), []policy.Rule{}
	if scope != nil {
		return append(rules, rulesFor(stored, scope)...)
	}
	for _, rule := range stored.Rules {
		rules = append(rules, rule.Rule)
	}
	for _, e := range d.sandboxes.listed() {
		rules = append(rules, e.ownRules...)
	}
	return rules
}

// editRules also cuts the open connections that the change forbids.
func (d *daemon) editRules(ctx context.Context, change func(*store.Policy) error) error {
	if err := d.rules.edit(ctx, change); err != nil {
		return err
	}
	for _, e := range d.sandboxes.all() {
		e.gateway.Recheck()
	}
	return nil
}

func (d *daemon) choosePreset(r *http.Request, request api.PresetRequest) (struct{}, error) {
	preset, err := policy.Preset(request.Preset)
	if err != nil {
		return struct{}{}, invalid(err)
	}
	return struct{}{}, d.editRules(r.Context(), func(stored *store.Policy) error {
		var rules []store.Rule
		for _, rule := range preset {
			rules = append(rules, store.Rule{Rule: rule})
		}
		stored.Preset = request.Preset
		stored.Rules = append(rules, slices.DeleteFunc(stored.Rules, func(rule store.Rule) bool { return rule.Preset != "" })...)
		return nil
	})
}

func (d *daemon) addRule(r *http.Request, request api.RuleRequest) (api.RuleResult, error) {
	if request.Effect != policy.Allow && request.Effect != policy.Deny {
		return api.RuleResult{}, refuse(api.CodeInvalid, "", "a rule's effect is allow or deny, not %q", request.Effect)
	}
	scope, err := d.sandboxes.findScope(request.Sandbox)
	if err != nil {
		return api.RuleResult{}, err
	}
	patterns, err := parsePatterns(request.Resources)
	if err != nil {
		return api.RuleResult{}, err
	}
	result, err := d.storeRule(r.Context(), request.Effect, patterns, scope)
	if err != nil {
		return result, err
	}
	for _, other := range d.rulesIn(scope) {
		other.Resources = slices.DeleteFunc(slices.Clone(other.Resources), func(resource string) bool {
			theirs, err := policy.ParsePattern(resource)
			return err != nil || !slices.ContainsFunc(patterns, theirs.Overlaps)
		})
		if other.Effect != request.Effect && len(other.Resources) > 0 {
			result.Opposed = append(result.Opposed, other)
		}
	}
	return result, nil
}

func (d *daemon) storeRule(ctx context.Context, effect policy.Effect, patterns []policy.Pattern, scope *entry) (result api.RuleResult, err error) {
	added := store.Rule{Rule: policy.Rule{ID: uuid.NewString()[:8], Effect: effect, Source: policy.SourceLocal, Resources: patternTexts(patterns)}}
	if scope != nil {
		added.SandboxID, added.Sandbox = scope.id, scope.name
	}
	err = d.editRules(ctx, func(stored *store.Policy) error {
		for _, rule := range stored.Rules {
			if rule.Preset == "" && rule.Effect == effect && rule.SandboxID == added.SandboxID && slices.Equal(rule.Resources, added.Resources) {
				result = api.RuleResult{Rule: rule.Rule, Existed: true}
				return nil
			}
		}
		result.Rule, stored.Rules = added.Rule, append(stored.Rules, added)
		return nil
	})
	return result, err
}

func parsePatterns(resources []string) ([]policy.Pattern, error) {
	if len(resources) == 0 {
		return nil, refuse(api.CodeInvalid, "name a host, such as example.com or example.com:443", "the rule names no host")
	}
	var patterns []policy.Pattern
	var problems error
	for _, resource := range resources {
		pattern, err := policy.ParsePattern(resource)
		patterns, problems = append(patterns, pattern), errors.Join(problems, err)
	}
	if problems != nil {
		return nil, invalid(problems)
	}
	return patterns, nil
}

func patternTexts(patterns []policy.Pattern) []string {
	var texts []string
	for _, pattern := range patterns {
		if !slices.Contains(texts, pattern.String()) {
			texts = append(texts, pattern.String())
		}
	}
	return texts
}

func (d *daemon) removeRules(r *http.Request, request api.RuleRemoval) (changed []policy.Rule, err error) {
	scope, err := d.sandboxes.findScope(request.Sandbox)
	if err != nil {
		return nil, err
	}
	var resources []string
	if request.ID == "" {
		patterns, err := parsePatterns(request.Resources)
		if err != nil {
			return nil, err
		}
		resources = patternTexts(patterns)
	}
	selected := func(rule store.Rule, resource string) bool {
		if request.ID != "" {
			return rule.ID == request.ID && (scope == nil || rule.SandboxID == scope.id)
		}
		return rule.SandboxID == scope.scopeID() && slices.Contains(resources, resource)
	}
	err = d.editRules(r.Context(), func(stored *store.Policy) error {
		for i, rule := range stored.Rules {
			lost := rule.Rule
			lost.Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(resource string) bool { return !selected(rule, resource) })
			if len(lost.Resources) > 0 {
				changed = append(changed, lost)
				stored.Rules[i].Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(resource string) bool { return selected(rule, resource) })
			}
		}
		stored.Rules = slices.DeleteFunc(stored.Rules, func(rule store.Rule) bool { return len(rule.Resources) == 0 })
		if len(changed) == 0 {
			return refuse(api.CodeNotFound, "list the rules with `sbx policy ls`; a sandbox's own need --sandbox, and a kit's can only be overruled by a deny",
				"none of your rules matches %s", cmp.Or(request.ID, strings.Join(resources, ",")))
		}
		return nil
	})
	return changed, err
}

func (d *daemon) policyLog(r *http.Request) (api.PolicyLog, error) {
	name := r.URL.Query().Get("sandbox")
	limit, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), "0"))
	if err != nil || limit < 0 {
		return api.PolicyLog{}, refuse(api.CodeInvalid, "", "the limit must be a whole number, 0 or more")
	}
	scope, missing := d.sandboxes.findScope(name)
	rows, err := d.audit.Summary(r.Context(), audit.Filter{SandboxID: scope.scopeID()})
	if err != nil {
		return api.PolicyLog{}, err
	}
	if missing != nil { // the log outlives its sandbox
		rows = slices.DeleteFunc(rows, func(row audit.HostSummary) bool { return row.Sandbox != name && row.SandboxID != name })
		if len(rows) == 0 {
			return api.PolicyLog{}, missing
		}
	}
	log := api.PolicyLog{UpdatedAt: time.Now().UTC(), Allowed: []api.HostLog{}, Blocked: []api.HostLog{}}
	for _, row := range rows[:min(len(rows), cmp.Or(limit, len(rows)))] {
		table := &log.Blocked
		if row.Allowed {
			table = &log.Allowed
		}
		*table = append(*table, api.HostLog{
			SandboxID: row.SandboxID, Sandbox: row.Sandbox, Host: row.Host, ProxyType: row.Via, Rule: row.Rule,
			Reason: row.Reason, Count: row.Count, FirstSeen: row.FirstSeen.UTC(), LastSeen: row.LastSeen.UTC(),
		})
	}
	return log, nil
}
