package daemon

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/policy"
)

func (d *daemon) policyRoutes() routeTable {
	return routeTable{
		"GET /v1/policy":             answer(d.listRules),
		"DELETE /v1/policy":          answer(d.resetPolicy),
		"PUT /v1/policy/preset":      answerBody(d.choosePreset),
		"POST /v1/policy/rules":      answerBody(d.addRule),
		"POST /v1/policy/removals":   answerBody(d.removeRules),
		"POST /v1/policy/checks":     answerBody(d.checkPolicy),
		"GET /v1/policy/log":         answer(d.policyLog),
		"GET /v1/policy/log/records": answer(d.logRecords),
		"GET /v1/policy/log/events":  writes[api.LogEvent](linesType, d.followLog),
		"GET /v1/policy/suggestion":  answer(d.suggest),
		"GET /v1/policy/approvals":   answer(d.listApprovals),
		"GET /v1/policy/approval":    answer(d.showApproval),
		"POST /v1/policy/approval":   answerBody(d.respond),
	}
}

func (d *daemon) listRules(r *http.Request) (api.Policy, error) {
	scope, err := d.sandboxes.findScope(r.URL.Query().Get("sandbox"))
	if err != nil {
		return api.Policy{}, err
	}
	file, err := d.rules.org()
	if err != nil {
		return api.Policy{}, err
	}
	stored := d.rules.current.Load()
	listing := api.Policy{Preset: stored.Preset, Rules: d.rulesIn(file, scope), Commands: d.commandRulesIn(scope)}
	for _, rule := range stored.Rules {
		if rule.Approved {
			listing.Approved = append(listing.Approved, rule.ID)
		}
	}
	return listing, nil
}

// rulesIn returns the rules that apply to a sandbox or, with none, all rules.
func (d *daemon) rulesIn(file *org.File, scope *entry) []policy.Rule {
	stored, rules := d.rules.current.Load(), []policy.Rule{}
	if scope != nil {
		return append(rules, rulesFor(file, stored, scope)...)
	}
	rules = append(rules, file.Deny...)
	for _, rule := range stored.Rules {
		rules = append(rules, rule.Rule)
	}
	for _, e := range d.sandboxes.listed() {
		rules = append(rules, e.ownRules...)
	}
	return rules
}

func (d *daemon) editRules(ctx context.Context, change func(*store.Policy) error) error {
	var before, after []store.Rule
	err := d.rules.edit(ctx, func(stored *store.Policy) error {
		before = slices.Clone(stored.Rules)
		err := change(stored)
		after = stored.Rules
		return err
	})
	if err != nil {
		return err
	}
	d.applyRules(ctx)
	d.emitRules(ctx, event.Removed, before, after)
	d.emitRules(ctx, event.Created, after, before)
	return nil
}

// applyRules cuts the open connections that the rules now forbid, and drops
// the approvals that they answer.
func (d *daemon) applyRules(ctx context.Context) {
	for _, e := range d.sandboxes.all() {
		e.gateway.Recheck()
	}
	if _, err := d.pendingApprovals(ctx); err != nil {
		d.log.Warn("cannot drop answered approvals", "error", err)
	}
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

func (d *daemon) resetPolicy(r *http.Request) (struct{}, error) {
	err := d.editRules(r.Context(), func(stored *store.Policy) error {
		*stored = store.Policy{}
		return nil
	})
	if err == nil {
		err = errors.Join(d.clearCommandRules(r.Context()), d.approvals.drop(r.Context(), func(store.Approval) bool { return true }))
	}
	return struct{}{}, err
}
