package api

import (
	"context"
	"net/http"

	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// ChangeRequest gives a sandbox other kits, in a new container. It keeps its
// ID, workspaces, volumes, variables, rules and secrets.
type ChangeRequest struct {
	Caller Caller `json:"caller"`
	// Add is a mixin to apply on top of the container's files. It excludes Kits.
	Add *kit.Source `json:"add,omitempty"`
	// Kits is the whole new set, the agent's first, applied to a fresh container.
	Kits []kit.Source `json:"kits,omitempty"`
	// KitArgs is laid over the values that the sandbox's kits were given. With
	// Add, it reaches only that kit.
	KitArgs map[string]string `json:"kit_args,omitempty"`
	// Template, CPUs and MemoryBytes replace the earlier choices unless they
	// are zero. They and Pull need Kits.
	Template    string  `json:"template,omitempty"`
	CPUs        float64 `json:"cpus,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	Pull        string  `json:"pull,omitempty"`
	// Snapshot names one whose files replace the sandbox's own and those of its
	// volumes. Kits and KitArgs are then as with [CreateRequest.From].
	Snapshot string `json:"snapshot,omitempty"`
	// Force goes ahead although a client is attached, which is otherwise [CodeInUse].
	Force bool `json:"force,omitempty"`
	// Consent is as in [CreateRequest].
	Consent string `json:"consent,omitempty"`
}

// ReviewChange checks a request as [Client.Change] would, and changes nothing.
func (c *Client) ReviewChange(ctx context.Context, name string, request ChangeRequest) (Review, error) {
	return call[Review](ctx, c, http.MethodPost, sandboxPath(name)+"/reviews", request)
}

// Change replaces a sandbox's container and leaves it running. If that fails or
// ctx ends, the old container is put back; [Client.Settle] waits for that.
func (c *Client) Change(ctx context.Context, name string, request ChangeRequest, report func(sandbox.Progress)) (Sandbox, error) {
	return c.follow(ctx, sandboxPath(name)+"/changes", request, report)
}
