package api

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/sbx/sbx/internal/artifact"
)

// Artifacts lists those of all sandboxes, oldest first, or of one, which may have been removed.
func (c *Client) Artifacts(ctx context.Context, sandbox string) ([]artifact.Artifact, error) {
	return call[[]artifact.Artifact](ctx, c, http.MethodGet, "/v1/artifacts?sandbox="+url.QueryEscape(sandbox), nil)
}

func artifactPath(a artifact.Artifact) string {
	return "/v1/artifacts/" + url.PathEscape(a.SandboxID) + "/" + url.PathEscape(a.ID)
}

// ArtifactContent returns what the sandbox published, which is untrusted.
func (c *Client) ArtifactContent(ctx context.Context, a artifact.Artifact) (io.ReadCloser, error) {
	response, err := c.send(ctx, http.MethodGet, artifactPath(a), nil, http.Header{})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// RemoveArtifact deletes one.
func (c *Client) RemoveArtifact(ctx context.Context, a artifact.Artifact) error {
	return c.do(ctx, http.MethodDelete, artifactPath(a), nil, nil)
}
