package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Sandbox describes a sandbox. Where a method takes its name, the ID will do too.
type Sandbox struct {
	Name  string `json:"name"`
	ID    string `json:"id"`
	Agent string `json:"agent"`
	// Status is running or stopped; or else creating, removing, missing or unknown.
	Status    string    `json:"status"`
	CreatedAt time.Time `json:"created_at"`
}

// NewSandbox asks for a sandbox. It needs a Name, and one of Kits, From and Fork.
type NewSandbox struct {
	Name string `json:"name"`
	// Kits holds the agent's kit, then the mixins: built-in names, or git or registry references.
	Kits    []string          `json:"-"`
	KitArgs map[string]string `json:"kit_args,omitempty"`
	// From names a snapshot to start from, and Fork a sandbox to copy.
	From string `json:"from,omitempty"`
	Fork string `json:"fork,omitempty"`
	// Template replaces the kit's image.
	Template string `json:"template,omitempty"`
	// Env holds NAME=value entries. A kit's credential among them stays on the host.
	Env         []string `json:"env,omitempty"`
	CPUs        float64  `json:"cpus,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty"`
	// TTL, unless 0, is how long it may run.
	TTL time.Duration `json:"ttl_ns,omitempty"`
	// Progress, if set, is given each step and warning.
	Progress func(line string) `json:"-"`
}

func sandboxPath(name string) string { return "/v1/sandboxes/" + url.PathEscape(name) }

// Create makes and starts a sandbox. If ctx ends first, the server undoes the work.
func (c *Client) Create(ctx context.Context, box NewSandbox) (Sandbox, error) {
	request := struct {
		NewSandbox
		Sources []map[string]string `json:"kits,omitempty"`
	}{NewSandbox: box}
	for _, reference := range box.Kits {
		request.Sources = append(request.Sources, map[string]string{"reference": reference})
	}
	last, err := c.await(ctx, "/v1/sandboxes", request, box.Progress)
	return last.Sandbox, err
}

// Sandboxes lists every sandbox, by name.
func (c *Client) Sandboxes(ctx context.Context) ([]Sandbox, error) {
	return call[[]Sandbox](ctx, c, http.MethodGet, "/v1/sandboxes", nil)
}

// Start starts a sandbox, unless it is running.
func (c *Client) Start(ctx context.Context, sandbox string) error {
	_, err := c.await(ctx, sandboxPath(sandbox)+"/start", struct{}{}, nil)
	return err
}

// Stop stops a sandbox and keeps its files.
func (c *Client) Stop(ctx context.Context, sandbox string) error {
	return c.act(ctx, http.MethodPost, sandboxPath(sandbox)+"/stop", nil)
}

// Remove deletes a sandbox. Without force, one that is in use or holds unsaved work is refused.
func (c *Client) Remove(ctx context.Context, sandbox string, force bool) error {
	return c.act(ctx, http.MethodDelete, sandboxPath(sandbox)+"?force="+strconv.FormatBool(force), nil)
}
