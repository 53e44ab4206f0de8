package client

import (
	"context"
	"net/http"
	"net/url"
)

// Rule allows or denies hosts. Deny wins.
type Rule struct {
	// ID and Source are the server's to fill in. The rules of keys have the source "api".
	ID     string `json:"id,omitempty"`
	Source string `json:"source,omitempty"`
	// Effect is allow or deny.
	Effect string `json:"effect"`
	// Resources holds patterns such as example.com or *.example.com:443.
	Resources []string `json:"resources"`
	// Sandbox is empty for a rule that applies to all.
	Sandbox string `json:"sandbox,omitempty"`
	// Methods, Path and Query narrow it to some HTTP requests.
	Methods []string `json:"methods,omitempty"`
	Path    string   `json:"path,omitempty"`
	Query   []string `json:"query,omitempty"`
}

// Rules lists the rules that apply to a sandbox or, with "", all rules.
func (c *Client) Rules(ctx context.Context, sandbox string) ([]Rule, error) {
	policy, err := call[struct{ Rules []Rule }](ctx, c, http.MethodGet, "/v1/policy?sandbox="+url.QueryEscape(sandbox), nil)
	return policy.Rules, err
}

// AddRule adds a rule, which applies at once.
func (c *Client) AddRule(ctx context.Context, rule Rule) (Rule, error) {
	rule.ID, rule.Source = "", ""
	added, err := call[struct{ Rule Rule }](ctx, c, http.MethodPost, "/v1/policy/rules", rule)
	return added.Rule, err
}

// RemoveRule removes the rule with that ID.
func (c *Client) RemoveRule(ctx context.Context, id string) error {
	return c.act(ctx, http.MethodPost, "/v1/policy/removals", map[string]string{"id": id})
}
