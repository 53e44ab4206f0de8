package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/sbx/sbx/internal/commandrule"
	"github.com/sbx/sbx/policy"
)

// CommandRuleRequest adds a command rule, or changes the time limit of one that is there.
type CommandRuleRequest struct {
	Effect  policy.Effect `json:"effect"`
	Pattern string        `json:"pattern"`
	// Sandbox is empty for all.
	Sandbox string `json:"sandbox,omitempty"`
	// Timeout is in nanoseconds.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// CommandCheck asks about a command, written as for a shell.
type CommandCheck struct {
	Sandbox string `json:"sandbox,omitempty"`
	Script  string `json:"script"`
}

// AddCommandRule returns the rule as it is stored.
func (c *Client) AddCommandRule(ctx context.Context, request CommandRuleRequest) (commandrule.Rule, error) {
	return call[commandrule.Rule](ctx, c, http.MethodPost, "/v1/policy/commands", request)
}

// RemoveCommandRule returns the rule that it removed.
func (c *Client) RemoveCommandRule(ctx context.Context, id string) (commandrule.Rule, error) {
	return call[commandrule.Rule](ctx, c, http.MethodDelete, "/v1/policy/commands?id="+url.QueryEscape(id), nil)
}

// CheckCommand runs nothing.
func (c *Client) CheckCommand(ctx context.Context, check CommandCheck) (commandrule.Decision, error) {
	return call[commandrule.Decision](ctx, c, http.MethodPost, "/v1/policy/commands/checks", check)
}
