package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sbx/sbx/policy"
)

// Policy is the rules in force.
type Policy struct {
	// Preset is empty until one is chosen; deny-all applies meanwhile.
	Preset string        `json:"preset"`
	Rules  []policy.Rule `json:"rules"`
}

// PresetRequest chooses the starting rules. A second, different choice
// replaces the first preset's rules and keeps all others.
type PresetRequest struct {
	Preset string `json:"preset"`
}

// RuleRequest adds a rule. An empty Sandbox means every sandbox.
type RuleRequest struct {
	Effect    policy.Effect `json:"effect"`
	Resources []string      `json:"resources"`
	Sandbox   string        `json:"sandbox,omitempty"`
}

// RuleResult is an added rule.
type RuleResult struct {
	Rule policy.Rule `json:"rule"`
	// Existed says that the same rule was there already.
	Existed bool `json:"existed,omitempty"`
	// Opposed lists the overlapping rules of the other effect. Deny wins.
	Opposed []policy.Rule `json:"opposed,omitempty"`
}

// RuleRemoval removes one of the user's rules by ID, or resources from the
// user's rules in one scope.
type RuleRemoval struct {
	ID        string   `json:"id,omitempty"`
	Resources []string `json:"resources,omitempty"`
	Sandbox   string   `json:"sandbox,omitempty"`
}

// HostLog counts the connections of one sandbox to one host with one outcome.
type HostLog struct {
	SandboxID string    `json:"sandbox_id"`
	Sandbox   string    `json:"sandbox"`
	Host      string    `json:"host"`
	ProxyType string    `json:"proxy_type"`
	Rule      string    `json:"rule"`
	Reason    string    `json:"reason"`
	Count     int64     `json:"count"`
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
}

// PolicyLog is the answer of `sbx policy log`, newest first.
type PolicyLog struct {
	UpdatedAt time.Time `json:"updated_at"`
	Allowed   []HostLog `json:"allowed"`
	Blocked   []HostLog `json:"blocked"`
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

// PolicyLog summarises the traffic of a sandbox or, with no name, of all. A
// limit of 0 means none.
func (c *Client) PolicyLog(ctx context.Context, sandbox string, limit int) (PolicyLog, error) {
	query := url.Values{"sandbox": {sandbox}, "limit": {strconv.Itoa(limit)}}
	return call[PolicyLog](ctx, c, http.MethodGet, "/v1/policy/log?"+query.Encode(), nil)
}
