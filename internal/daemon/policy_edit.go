package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/policy"
)

const anyMethod = "ANY"

func (d *daemon) addRule(r *http.Request, request api.RuleRequest) (api.RuleResult, error) {
	scope, err := d.sandboxes.findScope(request.Sandbox)
	if err != nil {
		return api.RuleResult{}, err
	}
	patterns, err := parsePatterns(request.Resources)
	if err != nil {
		return api.RuleResult{}, err
	}
	file, err := d.rules.org()
	if err != nil {
		return api.RuleResult{}, err
	}
	added := newRule(request.Effect, patterns, request.HTTPMatch, scope)
	result, err := d.storeRule(r.Context(), added)
	if err != nil {
		return result, err
	}
	for _, other := range d.rulesIn(file, scope) {
		other.Resources = slices.DeleteFunc(slices.Clone(other.Resources), func(resource string) bool {
			theirs, err := policy.ParsePattern(resource)
			return err != nil || !slices.ContainsFunc(patterns, theirs.Overlaps)
		})
		switch {
		case len(other.Resources) == 0 || !shareMethod(added.Rule, other):
		case other.Effect != added.Effect:
			result.Opposed = append(result.Opposed, other)
		case added.Effect == policy.Allow && added.IsHTTP() && !other.IsHTTP():
			result.Wider = append(result.Wider, other)
		}
	}
	return result, nil
}

// newRule spells the rule in one way, so that equal rules compare equal.
func newRule(effect policy.Effect, patterns []policy.Pattern, match api.HTTPMatch, scope *entry) store.Rule {
	rule := store.Rule{SandboxID: scope.scopeID(), Rule: policy.Rule{
		ID: uuid.NewString()[:8], Effect: effect, Source: policy.SourceLocal, Sandbox: scope.scopeName(), Resources: patternTexts(patterns),
		Path: match.Path, Query: slices.Compact(slices.Sorted(slices.Values(match.Query))),
	}}
	for _, method := range match.Methods {
		rule.Methods = append(rule.Methods, strings.ToUpper(strings.TrimSpace(method)))
	}
	if rule.IsHTTP() {
		slices.Sort(rule.Methods)
		rule.Methods, rule.Path = slices.Compact(rule.Methods), cmp.Or(rule.Path, "/**")
		if takesAnyMethod(rule.Rule) {
			rule.Methods = []string{anyMethod}
		}
	}
	return rule
}

func takesAnyMethod(rule policy.Rule) bool {
	return len(rule.Methods) == 0 || slices.Contains(rule.Methods, anyMethod)
}

func shareMethod(a, b policy.Rule) bool {
	return takesAnyMethod(a) || takesAnyMethod(b) ||
		slices.ContainsFunc(a.Methods, func(method string) bool { return slices.Contains(b.Methods, method) })
}

// sameReach reports whether two rules have one scope and the same HTTP conditions.
func sameReach(a, b store.Rule) bool {
	return a.SandboxID == b.SandboxID && slices.Equal(a.Methods, b.Methods) && strings.EqualFold(a.Path, b.Path) && slices.Equal(a.Query, b.Query)
}

func (d *daemon) storeRule(ctx context.Context, added store.Rule) (result api.RuleResult, err error) {
	// One rule that does not compile would cut off every sandbox.
	if err := added.Check(); err != nil {
		return result, invalid(err)
	}
	if err := d.limitRule(ctx, &added); err != nil {
		return result, err
	}
	err = d.editRules(ctx, func(stored *store.Policy) error {
		for _, rule := range stored.Rules {
			// A key's rule cannot stand for the owner's, since it is weaker and a key may remove it.
			asStrong := rule.Source == added.Source || rule.Source == policy.SourceLocal
			if asStrong && rule.Preset == "" && rule.Effect == added.Effect && sameReach(rule, added) && slices.Equal(rule.Resources, added.Resources) {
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
	var wanted store.Rule
	if request.ID == "" {
		patterns, err := parsePatterns(request.Resources)
		if err != nil {
			return nil, err
		}
		wanted = newRule("", patterns, request.HTTPMatch, scope)
	}
	selected := func(rule store.Rule, resource string) bool {
		if request.ID != "" {
			return rule.ID == request.ID && (scope == nil || rule.SandboxID == scope.id)
		}
		return sameReach(rule, wanted) && slices.Contains(wanted.Resources, resource)
	}
	err = d.editRules(r.Context(), func(stored *store.Policy) error {
		for i, rule := range stored.Rules {
			lost := rule.Rule
			lost.Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(resource string) bool { return !selected(rule, resource) })
			if len(lost.Resources) > 0 {
				if err := d.limitRemoval(r.Context(), rule); err != nil {
					return err
				}
				changed = append(changed, lost)
				stored.Rules[i].Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(resource string) bool { return selected(rule, resource) })
			}
		}
		stored.Rules = slices.DeleteFunc(stored.Rules, func(rule store.Rule) bool { return len(rule.Resources) == 0 })
		if len(changed) == 0 {
			return d.whyNotRemoved(request, wanted.Resources, scope)
		}
		return nil
	})
	return changed, err
}

func (d *daemon) whyNotRemoved(request api.RuleRemoval, resources []string, scope *entry) error {
	file, err := d.rules.org()
	if err != nil {
		return err
	}
	named := func(resource string) bool {
		pattern, err := policy.ParsePattern(resource)
		return err == nil && slices.Contains(resources, pattern.String())
	}
	for _, rule := range d.rulesIn(file, scope) {
		switch {
		case rule.Source == policy.SourceOrg && (rule.ID == request.ID || slices.ContainsFunc(rule.Resources, named)):
			return refuse(api.CodeInvalid, file.Ask()+" to change "+file.Path, "rule %s belongs to your organisation and cannot be removed", rule.ID)
		case rule.ID != request.ID:
		case rule.Source == policy.SourceKit:
			return refuse(api.CodeInvalid, "a deny of yours beats a kit's allow; to lift a kit's deny, recreate the sandbox without it",
				"rule %s belongs to kit %s and cannot be removed", rule.ID, rule.Kit)
		}
	}
	return refuse(api.CodeNotFound, "list the rules with `sbx policy ls`; a sandbox's own need --sandbox, and an HTTP rule needs --id or its --method, --path and --query",
		"none of your rules matches %s", cmp.Or(request.ID, strings.Join(request.Resources, ",")))
}
