package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/sbx/sbx/internal/commandrule"
	"github.com/sbx/sbx/policy"
)

// Policy is the rules in force.
type Policy struct {
	// Preset is empty until one is chosen; deny-all applies meanwhile.
	Preset string        `json:"preset"`
	Rules  []policy.Rule `json:"rules"`
	// Approved holds the IDs of the rules that an approval made.
	Approved []string `json:"approved,omitempty"`
	// Commands holds the rules about commands, as Rules does those about the network.
	Commands []commandrule.Rule `json:"commands,omitempty"`
}

// PresetRequest chooses the starting rules. A second, different choice
// replaces the first preset's rules and keeps all others.
type PresetRequest struct {
	Preset string `json:"preset"`
}

// HTTPMatch narrows a rule to some requests, as the same fields of
// [policy.Rule] do. The zero value stands for whole hosts.
type HTTPMatch struct {
	Methods []string `json:"methods,omitempty"`
	Path    string   `json:"path,omitempty"`
	Query   []string `json:"query,omitempty"`
}

// RuleRequest adds a rule. An empty Sandbox means every sandbox.
type RuleRequest struct {
	Effect    policy.Effect `json:"effect"`
	Resources []string      `json:"resources"`
	Sandbox   string        `json:"sandbox,omitempty"`
	HTTPMatch
}

// RuleResult is an added rule.
type RuleResult struct {
	Rule policy.Rule `json:"rule"`
	// Existed says that the same rule was there already.
	Existed bool `json:"existed,omitempty"`
	// Opposed lists the overlapping rules of the other effect. Deny wins.
	Opposed []policy.Rule `json:"opposed,omitempty"`
	// Wider lists the rules that allow whole hosts of an HTTP allow rule,
	// which does not narrow them.
	Wider []policy.Rule `json:"wider,omitempty"`
}

// RuleRemoval removes one of the user's rules by ID, or resources from the
// user's rules that have this scope and this HTTPMatch.
type RuleRemoval struct {
	ID        string   `json:"id,omitempty"`
	Resources []string `json:"resources,omitempty"`
	Sandbox   string   `json:"sandbox,omitempty"`
	HTTPMatch
}

// CheckRequest asks what the proxy would do. With no Sandbox, only the global
// rules apply.
type CheckRequest struct {
	Sandbox string `json:"sandbox,omitempty"`
	// Target is a host, host:port, address or URL. With a Method it is a URL.
	Target string `json:"target"`
	// Method is empty to ask about a connection.
	Method string `json:"method,omitempty"`
}

// CheckResult is the proxy's decision.
type CheckResult struct {
	Allowed bool `json:"allowed"`
	// Target is the host:port that was judged, normalised.
	Target string `json:"target"`
	Reason string `json:"reason"`
	// Rule decided, through its resource Pattern. It is nil if none did.
	Rule     *policy.Rule `json:"rule,omitempty"`
	Pattern  string       `json:"pattern,omitempty"`
	DenyKind string       `json:"deny_kind,omitempty"`
	// Inspect says that HTTP rules judge each request on the connection.
	Inspect bool `json:"inspect,omitempty"`
}

// Policy lists the rules that apply to a sandbox or, with no name, all rules.
func (c *Client) Policy(ctx context.Context, sandbox string) (Policy, error) {
	return call[Policy](ctx, c, http.MethodGet, "/v1/policy?sandbox="+url.QueryEscape(sandbox), nil)
}

// ChoosePreset sets the starting rules.
func (c *Client) ChoosePreset(ctx context.Context, preset string) error {
	return c.do(ctx, http.MethodPut, "/v1/policy/preset", PresetRequest{preset}, nil)
}

// AddRule adds a rule, which applies at once.
func (c *Client) AddRule(ctx context.Context, request RuleRequest) (RuleResult, error) {
	return call[RuleResult](ctx, c, http.MethodPost, "/v1/policy/rules", request)
}

// RemoveRules returns the rules that it changed, each with the resources that it lost.
func (c *Client) RemoveRules(ctx context.Context, request RuleRemoval) ([]policy.Rule, error) {
	return call[[]policy.Rule](ctx, c, http.MethodPost, "/v1/policy/removals", request)
}

// CheckPolicy asks the proxy for its decision. An allowed name is resolved, but
// nothing is dialled or logged.
func (c *Client) CheckPolicy(ctx context.Context, request CheckRequest) (CheckResult, error) {
	return call[CheckResult](ctx, c, http.MethodPost, "/v1/policy/checks", request)
}

// ResetPolicy removes the user's rules, the preset and the approvals.
func (c *Client) ResetPolicy(ctx context.Context) error {
	return c.do(ctx, http.MethodDelete, "/v1/policy", nil, nil)
}
