package api

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/sbx/sbx/client"
	"github.com/sbx/sbx/internal/artifact"
)

// Artifacts lists those of all sandboxes, oldest first, or of one, which may have been removed.
func (c *Client) Artifacts(ctx context.Context, sandbox string) ([]artifact.Artifact, error) {
	return call[[]artifact.Artifact](ctx, c, http.MethodGet, "/v1/artifacts?sandbox="+url.QueryEscape(sandbox), nil)
}

// ArtifactContent returns what the sandbox published, which is untrusted.
func (c *Client) ArtifactContent(ctx context.Context, a artifact.Artifact) (io.ReadCloser, error) {
	return c.public.OpenArtifact(ctx, client.Artifact{SandboxID: a.SandboxID, ID: a.ID})
}

// RemoveArtifact deletes one.
func (c *Client) RemoveArtifact(ctx context.Context, a artifact.Artifact) error {
	return c.public.RemoveArtifact(ctx, client.Artifact{SandboxID: a.SandboxID, ID: a.ID})
}
