package api

import (
	"context"
	"net/http"
)

// HostRunChanges is the answer of [Client.HostRunChanges].
type HostRunChanges struct {
	// Files are absolute paths on the host. The sandbox may have chosen them.
	Files []string `json:"files"`
	// Workspace is the first one, if there is one.
	Workspace string `json:"workspace,omitempty"`
	// Partial says that the workspaces were too large to search in full.
	Partial bool `json:"partial,omitempty"`
}

// HostRunChanges names the changed files in a sandbox's workspaces that the
// host may run. Each is named until it has been named with no agent running.
func (c *Client) HostRunChanges(ctx context.Context, name string) (HostRunChanges, error) {
	return call[HostRunChanges](ctx, c, http.MethodPost, sandboxPath(name)+"/host-run-changes", nil)
}
