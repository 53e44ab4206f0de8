package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"
)

// Snapshot is the saved files of a sandbox, for [NewSandbox.From].
type Snapshot struct {
	Name      string    `json:"name"`
	Sandbox   string    `json:"sandbox"`
	Bytes     int64     `json:"size"`
	CreatedAt time.Time `json:"created_at"`
}

// CreateSnapshot saves a sandbox, running or not, under a new name.
func (c *Client) CreateSnapshot(ctx context.Context, sandbox, name string) (Snapshot, error) {
	last, err := c.await(ctx, sandboxPath(sandbox)+"/snapshots", map[string]string{"name": name}, nil)
	return last.Snapshot, err
}

// Snapshots lists them, oldest first.
func (c *Client) Snapshots(ctx context.Context) ([]Snapshot, error) {
	list, err := call[struct{ Snapshots []Snapshot }](ctx, c, http.MethodGet, "/v1/snapshots", nil)
	return list.Snapshots, err
}

// RemoveSnapshot deletes one. Sandboxes that were made from it do not need it.
func (c *Client) RemoveSnapshot(ctx context.Context, name string) error {
	return c.act(ctx, http.MethodDelete, "/v1/snapshots/"+url.PathEscape(name), nil)
}

// Artifact is a file that a sandbox has published. The sandbox chose its Name.
type Artifact struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Sandbox   string    `json:"sandbox"`
	SandboxID string    `json:"sandbox_id"`
	Bytes     int64     `json:"size"`
	SHA256    string    `json:"sha256"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Artifacts lists those of a sandbox, which may have been removed, or with "" of all.
func (c *Client) Artifacts(ctx context.Context, sandbox string) ([]Artifact, error) {
	return call[[]Artifact](ctx, c, http.MethodGet, "/v1/artifacts?sandbox="+url.QueryEscape(sandbox), nil)
}

func (a Artifact) path() string {
	return "/v1/artifacts/" + url.PathEscape(a.SandboxID) + "/" + url.PathEscape(a.ID)
}

// OpenArtifact reads what the sandbox published.
func (c *Client) OpenArtifact(ctx context.Context, a Artifact) (io.ReadCloser, error) {
	return c.open(ctx, a.path())
}

// RemoveArtifact deletes one.
func (c *Client) RemoveArtifact(ctx context.Context, a Artifact) error {
	return c.act(ctx, http.MethodDelete, a.path(), nil)
}
