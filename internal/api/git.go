package api

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// CodeUnfetched refuses a removal that would destroy work in a sandbox's clone.
const CodeUnfetched Code = "unfetched_work"

// Work is what removing a sandbox would destroy.
type Work struct {
	// Lines name what exists nowhere else. A clone that cannot be examined is one such line.
	Lines []string `json:"lines"`
	// Survey, for a clone that was sent, is git's list of its work, which Lines leaves out:
	// only the client can tell which commits Repository has fetched from Sandbox.
	Survey     string `json:"survey,omitempty"`
	Repository string `json:"repository,omitempty"`
	Sandbox    string `json:"sandbox,omitempty"`
	// Copies are the folders that were sent as copies. Nobody keeps track of changes to them.
	Copies []string `json:"copies,omitempty"`
}

// Digest is the SHA-256 of the survey, in hex. Bytes that are not UTF-8 count as JSON delivers them.
func (w Work) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(string([]rune(w.Survey)))))
}

// Work starts a stopped sandbox that has a clone, for as long as it looks.
func (c *Client) Work(ctx context.Context, name string) (Work, error) {
	return call[Work](ctx, c, http.MethodGet, sandboxPath(name)+"/git/work", nil)
}

// RemoveFetched is [Client.Remove] without force, for a sent clone whose work has
// all been fetched. It is refused unless fetched is still the [Work.Digest].
func (c *Client) RemoveFetched(ctx context.Context, name, fetched string) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodDelete, sandboxPath(name)+"?fetched="+fetched, nil)
}

// RemoveWithWork is [Client.Remove] without force, for a user who has agreed
// to lose what [Client.Work] names.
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
