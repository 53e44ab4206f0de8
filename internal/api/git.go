package api

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/url"
)

// CodeUnfetched refuses a removal that would destroy work in a sandbox's clone.
const CodeUnfetched Code = "unfetched_work"

// Unfetched names, a line each, the work that exists only in a sandbox's clone.
// A clone that cannot be examined is one such line. Without a clone there is none.
func (c *Client) Unfetched(ctx context.Context, name string) ([]string, error) {
	return call[[]string](ctx, c, http.MethodGet, sandboxPath(name)+"/git/unfetched", nil)
}

// RemoveWithWork is [Client.Remove] without force, for a user who has agreed
// to lose what [Client.Unfetched] names.
func (c *Client) RemoveWithWork(ctx context.Context, name string) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodDelete, sandboxPath(name)+"?unfetched=discard", nil)
}

// Visit is a connection, for a [stream.Session], to git in a sandbox. The
// process ends with it. Call [Client.EndVisit] afterwards.
type Visit struct {
	io.ReadWriteCloser
	id string
}

// UploadPack serves a fetch from a sandbox's clone. The version is git's GIT_PROTOCOL.
func (c *Client) UploadPack(ctx context.Context, name, version string) (Visit, error) {
	return c.visit(ctx, sandboxPath(name)+"/git/upload-pack", url.Values{"protocol": {version}})
}

// Diff shows what changed in the first workspace since base, or else since the
// sandbox was created.
func (c *Client) Diff(ctx context.Context, name, format, base string, paths []string) (Visit, error) {
	return c.visit(ctx, sandboxPath(name)+"/git/diff", url.Values{"format": {format}, "base": {base}, "path": paths})
}

func (c *Client) visit(ctx context.Context, path string, query url.Values) (Visit, error) {
	id := rand.Text()
	query.Set("visit", id)
	conn, err := c.upgrade(ctx, path+"?"+query.Encode())
	return Visit{conn, id}, err
}

// EndVisit returns once a sandbox that was started only for the visit has stopped again.
func (c *Client) EndVisit(ctx context.Context, visit Visit) error {
	_ = visit.Close() // its session may have closed it
	return c.do(ctx, http.MethodDelete, "/v1/visits/"+visit.id, nil, nil)
}
