package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/sbx/sbx/sandbox/docker"
)

// Template is one name of an image, or an image that has none.
type Template struct {
	ID string `json:"id"`
	// Repository is fully qualified. It and Tag are empty where the image has none.
	Repository string    `json:"repository"`
	Tag        string    `json:"tag"`
	Digest     string    `json:"digest,omitempty"`
	Flavor     string    `json:"flavor"`
	CreatedAt  time.Time `json:"created_at"`
	Size       int64     `json:"size"`
}

// TemplateRequest is the body of most requests about templates.
type TemplateRequest struct {
	Engine docker.Endpoint `json:"engine"`
	// Backend is "local" for that back end's images, and otherwise the engine's are meant.
	Backend string `json:"backend,omitempty"`
	// Sandbox, if set, stands for its own engine.
	Sandbox   string `json:"sandbox,omitempty"`
	Reference string `json:"reference,omitempty"`
	All       bool   `json:"all,omitempty"`
	Force     bool   `json:"force,omitempty"`
}

// Templates lists the images that sbx made or uses, or with All every one.
func (c *Client) Templates(ctx context.Context, request TemplateRequest) ([]Template, error) {
	return call[[]Template](ctx, c, http.MethodPost, "/v1/templates/list", request)
}

// SaveTemplate stores the files of the stopped Sandbox as Reference. Without
// Force, it refuses the name of an image that this home did not save or load.
func (c *Client) SaveTemplate(ctx context.Context, request TemplateRequest) (Template, error) {
	return call[Template](ctx, c, http.MethodPost, "/v1/templates/save", request)
}

// RemoveTemplate removes what Reference, a tag, digest or ID, names among the templates.
func (c *Client) RemoveTemplate(ctx context.Context, request TemplateRequest) ([]Template, error) {
	return call[[]Template](ctx, c, http.MethodPost, "/v1/templates/remove", request)
}

// ExportTemplate writes Reference as an archive for [Client.LoadTemplate].
func (c *Client) ExportTemplate(ctx context.Context, request TemplateRequest, to io.Writer) error {
	response, err := c.send(ctx, http.MethodPost, "/v1/templates/export", request, http.Header{})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(to, response.Body)
	return err
}

// LoadTemplatePath takes an archive of any size as its body.
const LoadTemplatePath = "/v1/templates/load"

// LoadTemplate stores the images of an archive, and returns their names.
func (c *Client) LoadTemplate(ctx context.Context, into TemplateRequest, archive io.Reader) ([]string, error) {
	endpoint, err := json.Marshal(into.Engine)
	if err != nil {
		return nil, err
	}
	query := url.Values{"engine": {string(endpoint)}, "backend": {into.Backend}}
	return call[[]string](ctx, c, http.MethodPost, LoadTemplatePath+"?"+query.Encode(), io.NopCloser(archive))
}
