package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/sbx/sbx/internal/bucketmount"
)

// UploadsPath takes the archives that a new sandbox is filled from.
const UploadsPath = "/v1/uploads"

// Upload is a tar archive that waits for a [CreateRequest], which uses it up.
// Unused, it lasts for a day, or until the daemon ends.
type Upload struct {
	ID string `json:"id"`
}

// Entry is a file or folder in a new sandbox's own workspace.
type Entry struct {
	// Path is relative to the workspace.
	Path string `json:"path"`
	// Upload is the ID of its content. A review needs none.
	Upload string `json:"upload,omitempty"`
	// User and Group are names. The default is the user that the agent runs as.
	User  string `json:"user,omitempty"`
	Group string `json:"group,omitempty"`
	// Mode, unless 0, is that of Path itself.
	Mode uint32 `json:"mode,omitempty"`
}

// Bucket is a copy of a bucket's folder in a sandbox. The daemon never reaches the bucket.
type Bucket struct {
	Source string `json:"source"`
	// Path is absolute. In a request it may be relative to the workspace.
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only"`
}

// NewBucket is a [Bucket] with its content.
type NewBucket struct {
	Bucket
	// Upload is as in [Entry].
	Upload   string             `json:"upload,omitempty"`
	Baseline []bucketmount.File `json:"baseline,omitempty"`
}

// ImagePin is what a lock file knows of a sandbox's image.
type ImagePin struct {
	// Digest, for an image from a registry, selects it in the same repository.
	Digest string `json:"digest,omitempty"`
	// ID, for any other, is only compared.
	ID string `json:"id,omitempty"`
	// Frozen refuses an image with another ID.
	Frozen bool `json:"frozen,omitempty"`
}

// What can happen when a sandbox's time is up.
const (
	OnTimeoutStop   = "stop"
	OnTimeoutDelete = "delete"
)

// TTLRequest sets or changes a sandbox's lifetime.
type TTLRequest struct {
	// TTL counts from now, or with Extend from the present deadline. 0 leaves the deadline.
	TTL    time.Duration `json:"ttl_ns,omitempty"`
	Extend bool          `json:"extend,omitempty"`
	// OnTimeout is empty to leave it as it is, which at first is [OnTimeoutStop].
	OnTimeout string `json:"on_timeout,omitempty"`
	// Off lifts the limit.
	Off bool `json:"off,omitempty"`
}

// Lifetime is when a sandbox ends by itself.
type Lifetime struct {
	// ExpiresAt is zero once the sandbox has been stopped for it. Its next start gets TTL again.
	ExpiresAt time.Time     `json:"expires_at,omitzero"`
	TTL       time.Duration `json:"ttl_ns"`
	OnTimeout string        `json:"on_timeout"`
}

// SetTTL changes a sandbox's lifetime, and starts nothing.
func (c *Client) SetTTL(ctx context.Context, name string, request TTLRequest) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodPost, sandboxPath(name)+"/ttl", request)
}

// Upload stores an archive such as [filecopy.Pack] writes.
func (c *Client) Upload(ctx context.Context, archive io.Reader) (Upload, error) {
	return call[Upload](ctx, c, http.MethodPut, UploadsPath, inLargeChunks(archive))
}

// DropUpload deletes an upload, if it is still there.
func (c *Client) DropUpload(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, UploadsPath+"/"+url.PathEscape(id), nil, nil)
}

func baselinePath(name, path string) string {
	return sandboxPath(name) + "/baseline?path=" + url.QueryEscape(path)
}

// Baseline returns what the bucket at a path of the sandbox held when the two last agreed.
func (c *Client) Baseline(ctx context.Context, name, path string) ([]bucketmount.File, error) {
	return call[[]bucketmount.File](ctx, c, http.MethodGet, baselinePath(name, path), nil)
}

// SetBaseline records a sync.
func (c *Client) SetBaseline(ctx context.Context, name, path string, files []bucketmount.File) error {
	return c.do(ctx, http.MethodPut, baselinePath(name, path), append([]bucketmount.File{}, files...), nil)
}
