package api

import (
	"context"
	"net/http"
)

// ClearCacheRequest empties the install cache in the caller's engine.
type ClearCacheRequest struct {
	Caller Caller `json:"caller"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// ClearInstallCache returns the entries. An active one is never used again, but
// keeps its space while a sandbox lies on it.
func (c *Client) ClearInstallCache(ctx context.Context, request ClearCacheRequest) ([]DiskItem, error) {
	return call[[]DiskItem](ctx, c, http.MethodPost, "/v1/install-cache/clear", request)
}
