package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Usage is what sandboxes have spent, removed ones included. Days are UTC, as in 2026-01-31.
type Usage struct {
	// Tokens has a row for each sandbox, model and day, and Activity for each sandbox and day.
	Tokens   []TokenUsage `json:"tokens"`
	Activity []Activity   `json:"activity"`
	// Budgets has a row for each sandbox that has one.
	Budgets []Budget `json:"budgets"`
	// Currency is that of the user's prices.
	Currency string `json:"currency"`
}

// TokenUsage is what the proxy read in a model's answers.
type TokenUsage struct {
	Sandbox   string `json:"sandbox"`
	SandboxID string `json:"sandbox_id"`
	Day       string `json:"day"`
	Provider  string `json:"provider"`
	Model     string `json:"model"`
	Requests  int64  `json:"requests"`
	// UncountedRequests are those of them whose answers told of no tokens.
	UncountedRequests int64 `json:"uncounted_requests"`
	// InputTokens leaves out those read from or written to a cache.
	InputTokens      int64 `json:"input_tokens"`
	OutputTokens     int64 `json:"output_tokens"`
	CacheReadTokens  int64 `json:"cache_read_tokens"`
	CacheWriteTokens int64 `json:"cache_write_tokens"`
	// Cost is nil for a model that has no price.
	Cost *float64 `json:"cost"`
}

// Activity is how long a sandbox ran on a day, and how many tools its agent called.
type Activity struct {
	Sandbox    string  `json:"sandbox"`
	SandboxID  string  `json:"sandbox_id"`
	Day        string  `json:"day"`
	RunSeconds float64 `json:"run_seconds"`
	ToolCalls  int64   `json:"tool_calls"`
}

// Budget is a sandbox's --max-tokens, and how much of it is spent.
type Budget struct {
	Sandbox    string `json:"sandbox"`
	SandboxID  string `json:"sandbox_id"`
	MaxTokens  int64  `json:"max_tokens"`
	UsedTokens int64  `json:"used_tokens"`
}

// MostTokens is the highest budget.
const MostTokens = 1e15

// BudgetRequest changes a sandbox's budget.
type BudgetRequest struct {
	// MaxTokens is required, and 0 lifts the budget.
	MaxTokens *int64 `json:"max_tokens"`
}

// Usage reports on the days from that of since: for all sandboxes, or those of one name or ID.
func (c *Client) Usage(ctx context.Context, sandbox string, since time.Time) (Usage, error) {
	query := url.Values{"sandbox": {sandbox}, "since": {since.UTC().Format(time.DateOnly)}}
	return call[Usage](ctx, c, http.MethodGet, "/v1/usage?"+query.Encode(), nil)
}

// SetBudget changes a sandbox's budget, and starts nothing.
func (c *Client) SetBudget(ctx context.Context, name string, maxTokens int64) (Budget, error) {
	return call[Budget](ctx, c, http.MethodPost, sandboxPath(name)+"/budget", BudgetRequest{MaxTokens: &maxTokens})
}
