package daemon

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/egresslog"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
)

const httpsPort = 443

func (d *daemon) checkPolicy(r *http.Request, question api.CheckRequest) (api.CheckResult, error) {
	scope, err := d.sandboxes.findScope(question.Sandbox)
	if err != nil {
		return api.CheckResult{}, err
	}
	target, err := policy.ParseTarget(question.Target, httpsPort)
	if err != nil {
		return api.CheckResult{}, invalid(err)
	}
	var request *policy.Request
	if question.Method != "" {
		if request, err = requestFor(question.Method, question.Target); err != nil {
			return api.CheckResult{}, err
		}
	}
	if scope == nil {
		scope = d.globalScope(r)
		defer scope.gateway.Close()
	}
	decision := scope.gateway.Check(r.Context(), target, request)
	return api.CheckResult{
		Allowed: decision.Allowed, Target: target.String(), Reason: decision.Reason,
		Rule: decision.Rule, Pattern: decision.Pattern, DenyKind: decision.Kind, Inspect: decision.Inspect,
	}, nil
}

// globalScope stands for a sandbox with no rules of its own, made from the
// caller's shell. The caller must close its gateway.
func (d *daemon) globalScope(r *http.Request) *entry {
	e := &entry{}
	e.gateway = d.proxy.Open(proxy.Sandbox{Policy: d.rules.follow(e), Upstream: func() (*proxy.Upstream, error) {
		stored, err := d.settings.Current()
		if err != nil {
			return nil, err
		}
		return d.chooseUpstream(stored, callerVariables(r))
	}})
	return e
}

// requestFor keeps the path and query as typed, since net/url would spell them anew.
func requestFor(method, address string) (*policy.Request, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(address), "://")
	if !slices.Contains([]string{"http", "https", "ws", "wss"}, strings.ToLower(scheme)) {
		return nil, refuse(api.CodeInvalid, "write one such as https://example.com/path", "%.300q is not an HTTP URL", address)
	}
	if err := (policy.Rule{Effect: policy.Allow, Methods: []string{method}}).Check(); err != nil || strings.EqualFold(method, anyMethod) {
		return nil, refuse(api.CodeInvalid, "give one, such as GET or POST", "%.40q is not a request's method", method)
	}
	rest, _, _ = strings.Cut(rest, "#")
	rest, query, _ := strings.Cut(rest, "?")
	_, path, _ := strings.Cut(rest, "/")
	return &policy.Request{Method: strings.ToUpper(method), Path: "/" + path, Query: query}, nil
}

func (d *daemon) suggest(r *http.Request) (api.Suggestion, error) {
	e, err := d.sandboxes.find(r.URL.Query().Get("sandbox"))
	if err != nil {
		return api.Suggestion{}, err
	}
	rules, err := e.policy()
	if err != nil {
		return api.Suggestion{}, err
	}
	rows, err := d.egressLog.Summary(r.Context(), egresslog.Filter{SandboxID: e.id})
	if err != nil {
		return api.Suggestion{}, err
	}
	counts, guarded := map[policy.Target]int64{}, map[policy.Target]bool{}
	for _, row := range rows {
		target, err := policy.ParseTarget(row.Host, 0)
		if err == nil && slices.Contains([]string{policy.KindUnmatched, policy.KindRule, policy.KindGuarded}, row.DenyKind) {
			counts[target] += row.Count
			guarded[target] = guarded[target] || row.DenyKind == policy.KindGuarded
		}
	}
	suggestion := api.Suggestion{Sandbox: e.name, Hosts: []api.BlockedHost{}}
	for _, target := range slices.SortedFunc(maps.Keys(counts), func(a, b policy.Target) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port))
	}) {
		if withheld, blocked := judgeAgain(r.Context(), e, rules, target, guarded[target]); blocked {
			suggestion.Hosts = append(suggestion.Hosts, api.BlockedHost{Host: target.String(), Count: counts[target], Withheld: withheld})
		}
	}
	return suggestion, nil
}

// judgeAgain says whether a target is still blocked and, if a kit is not the
// way to open it, why. It resolves only a name that was refused for its address.
func judgeAgain(ctx context.Context, e *entry, rules *policy.Policy, target policy.Target, resolve bool) (withheld string, blocked bool) {
	decision := rules.Decide(target)
	if resolve {
		decision = e.gateway.Check(ctx, target, nil)
	}
	switch {
	case decision.Allowed:
		return "HTTP rules decide each request to it", decision.Inspect
	case decision.Kind == policy.KindRule:
		return "rule " + decision.Rule.ID + " denies it, and a deny wins", true
	case decision.Kind != policy.KindUnmatched:
		return decision.Reason, true
	case isNonPublic(target):
		return "it is this machine or an address that is not public", true
	}
	return "", true
}

func isNonPublic(target policy.Target) bool {
	pattern, err := policy.ParsePattern(target.String())
	return err != nil || pattern.NamesNonPublic()
}
