package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// DeploymentRun is what the CLI reads of one run of a deployment.
type DeploymentRun struct {
	ID           string     `json:"id"`
	DeploymentID string     `json:"deployment_id"`
	SessionID    string     `json:"session_id"`
	Status       string     `json:"status"`
	CreatedAt    time.Time  `json:"created_at"`
	FinishedAt   *time.Time `json:"finished_at"`
	Trigger      struct {
		Type string `json:"type"`
	} `json:"trigger_context"`
	Error struct {
		Message string `json:"message"`
	} `json:"error"`
	Attempts []struct {
		Failure string `json:"failure"`
	} `json:"attempts"`
	// Fields is the whole answer.
	Fields map[string]any `json:"-"`
}

// UnmarshalJSON also fills Fields.
func (r *DeploymentRun) UnmarshalJSON(text []byte) error {
	type plain DeploymentRun
	if err := json.Unmarshal(text, (*plain)(r)); err != nil {
		return err
	}
	return json.Unmarshal(text, &r.Fields)
}

// Failure says what went wrong with the latest attempt, or why there was none.
func (r DeploymentRun) Failure() string {
	if len(r.Attempts) == 0 {
		return r.Error.Message
	}
	return r.Attempts[len(r.Attempts)-1].Failure
}

// RunDeployment returns once the run has begun.
func (c *Client) RunDeployment(ctx context.Context, id string) (DeploymentRun, error) {
	return call[DeploymentRun](ctx, c, http.MethodPost, ResourcePath("deployment", id)+"/run", nil)
}

// DeploymentRun describes a run.
func (c *Client) DeploymentRun(ctx context.Context, id string) (DeploymentRun, error) {
	return call[DeploymentRun](ctx, c, http.MethodGet, ResourcePath("deployment_run", id), nil)
}

// DeploymentRuns returns the latest runs of a deployment, or with "" of all, newest first.
func (c *Client) DeploymentRuns(ctx context.Context, id string, limit int) ([]DeploymentRun, error) {
	query := url.Values{"deployment_id": {id}, "limit": {strconv.Itoa(limit)}}
	page, err := call[resourcePage[DeploymentRun]](ctx, c, http.MethodGet, ResourcePath("deployment_run", "")+"?"+query.Encode(), nil)
	return page.Data, err
}
