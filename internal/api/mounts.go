package api

import (
	"context"

	"github.com/sbx/sbx/sandbox"
)

// MountRequest shares one more folder with a sandbox, or takes one away.
type MountRequest struct {
	Caller Caller `json:"caller"`
	// Mount has an absolute source. An empty target means the source's own
	// path, or with Remove every place where it is mounted.
	Mount  sandbox.Mount `json:"mount"`
	Remove bool          `json:"remove,omitempty"`
	// Force is as in [ChangeRequest].
	Force bool `json:"force,omitempty"`
}

// Mount gives a sandbox a new container with the old one's files, as [Client.Change] does.
func (c *Client) Mount(ctx context.Context, name string, request MountRequest, report func(sandbox.Progress)) (Sandbox, error) {
	return c.follow(ctx, sandboxPath(name)+"/mounts", request, report)
}
