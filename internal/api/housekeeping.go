package api

import (
	"context"
	"net/http"
	"time"
)

// StoppedSandbox is a sandbox that `sbx prune` may remove.
type StoppedSandbox struct {
	Name  string `json:"name"`
	ID    string `json:"id"`
	Agent string `json:"agent"`
	// StoppedAt is zero if the engine does not know.
	StoppedAt  time.Time `json:"stopped_at,omitzero"`
	Workspaces []string  `json:"workspaces"`
}

// Stopped lists the stopped sandboxes, by name.
func (c *Client) Stopped(ctx context.Context) ([]StoppedSandbox, error) {
	return call[[]StoppedSandbox](ctx, c, http.MethodGet, "/v1/stopped-sandboxes", nil)
}

// RemoveStopped is [Client.Remove] without force, and also refuses with
// [CodeInUse] a sandbox that is no longer stopped.
// fetched is empty, or as in [Client.RemoveFetched].
func (c *Client) RemoveStopped(ctx context.Context, id, fetched string) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodDelete, "/v1/stopped-sandboxes/"+id+"?fetched="+fetched, nil)
}

// ResetRequest wipes a home.
type ResetRequest struct {
	Caller          Caller `json:"caller"`
	PreserveSecrets bool   `json:"preserve_secrets,omitempty"`
}

// ResetResult counts what is gone.
type ResetResult struct {
	Sandboxes int `json:"sandboxes"`
	Templates int `json:"templates"`
	Secrets   int `json:"secrets"`
	// Left describes what could not be removed. It stays on record for the next reset.
	Left []string `json:"left,omitempty"`
}

// Reset removes the home's sandboxes, templates, rules and secrets. The daemon
// then deletes its logs and caches, and ends.
func (c *Client) Reset(ctx context.Context, request ResetRequest) (ResetResult, error) {
	return call[ResetResult](ctx, c, http.MethodPost, "/v1/reset", request)
}

// DiskUsage is the answer of `sbx df`.
type DiskUsage struct {
	Items []DiskItem `json:"items"`
	// Problems name the engines that could not be measured.
	Problems []string `json:"problems,omitempty"`
}

// The values of [DiskItem.Type].
const (
	DiskSandbox  = "sandbox"
	DiskVolumes  = "volumes"
	DiskTemplate = "template"
	DiskCache    = "cache"
	DiskState    = "state"
)

// DiskItem is one thing that takes up space.
type DiskItem struct {
	Type  string `json:"type"`
	Name  string `json:"name"`
	Bytes int64  `json:"size"`
	// Active is false for what no running sandbox needs, and for a template, no sandbox at all.
	Active bool `json:"active"`
}

// DiskUsage measures what the home keeps, here and in its engines.
func (c *Client) DiskUsage(ctx context.Context, caller Caller) (DiskUsage, error) {
	return call[DiskUsage](ctx, c, http.MethodPost, "/v1/disk-usage", caller)
}

// LogLevels say how much the daemon logs: debug, info, warn or error.
type LogLevels struct {
	General string `json:"general,omitempty"`
	Proxy   string `json:"proxy,omitempty"`
}

// SetLogLevels changes the levels that are not empty, until the daemon ends, and returns both.
func (c *Client) SetLogLevels(ctx context.Context, levels LogLevels) (LogLevels, error) {
	return call[LogLevels](ctx, c, http.MethodPost, "/v1/daemon/log-levels", levels)
}
