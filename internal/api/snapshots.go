package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// SnapshotsPath is above each snapshot's name.
const SnapshotsPath = "/v1/snapshots"

// SnapshotRequest asks for a snapshot of a sandbox. Without Force, a name that is taken is [CodeExists].
type SnapshotRequest struct {
	Name  string `json:"name"`
	Force bool   `json:"force,omitempty"`
}

// Snapshots lists them, oldest first.
type Snapshots struct {
	Snapshots []snapshot.Info `json:"snapshots"`
	// Problem says why one more cannot be read.
	Problem *Error `json:"problem,omitempty"`
}

// SnapshotDetail is a snapshot with what a sandbox would be made from.
type SnapshotDetail struct {
	snapshot.Info
	Kits     []kit.Source      `json:"kits"`
	KitArgs  map[string]string `json:"kit_args,omitempty"`
	Template string            `json:"template,omitempty"`
	// Workspace is the working directory, and HasWorkspace says that the snapshot holds its files.
	Workspace    string `json:"workspace"`
	HasWorkspace bool   `json:"has_workspace"`
}

// SnapshotChunks is all that a snapshot is made of.
type SnapshotChunks struct {
	Root   snapshot.Root    `json:"root"`
	Chunks []filetree.Chunk `json:"chunks"`
}

func snapshotPath(name string) string { return SnapshotsPath + "/" + url.PathEscape(name) }

// Snapshots lists the snapshots.
func (c *Client) Snapshots(ctx context.Context) (Snapshots, error) {
	return call[Snapshots](ctx, c, http.MethodGet, SnapshotsPath, nil)
}

// Snapshot describes one.
func (c *Client) Snapshot(ctx context.Context, name string) (SnapshotDetail, error) {
	return call[SnapshotDetail](ctx, c, http.MethodGet, snapshotPath(name), nil)
}

// CreateSnapshot saves a sandbox, running or not.
func (c *Client) CreateSnapshot(ctx context.Context, name string, request SnapshotRequest, report func(sandbox.Progress)) (snapshot.Info, error) {
	last, err := c.events(ctx, sandboxPath(name)+"/snapshots", request, report)
	if err != nil || last.Snapshot == nil {
		return snapshot.Info{}, err
	}
	return *last.Snapshot, nil
}

// RemoveSnapshot deletes one. Sandboxes that were made from it do not need it.
func (c *Client) RemoveSnapshot(ctx context.Context, name string) error {
	return c.public.RemoveSnapshot(ctx, name)
}

// SnapshotChunks lists a snapshot's chunks, for [Client.ExportChunks].
func (c *Client) SnapshotChunks(ctx context.Context, name string) (SnapshotChunks, error) {
	return call[SnapshotChunks](ctx, c, http.MethodGet, snapshotPath(name)+"/chunks", nil)
}

// ExportChunks returns frames of package snapshot for some of a snapshot's chunks.
func (c *Client) ExportChunks(ctx context.Context, name string, chunks []filetree.Chunk) (io.ReadCloser, error) {
	response, err := c.send(ctx, http.MethodPost, snapshotPath(name)+"/export", chunks, http.Header{}) //nolint:bodyclose // the caller closes it
	if err != nil {
		return nil, err
	}
	return withTrailer{response}, nil
}

// LackingChunks returns those of the chunks that no snapshot here has.
func (c *Client) LackingChunks(ctx context.Context, chunks []filetree.Chunk) ([]filetree.Chunk, error) {
	return call[[]filetree.Chunk](ctx, c, http.MethodPost, "/v1/chunks/lacking", chunks)
}

// ImportSnapshot stores a snapshot from elsewhere, whole or not at all. The body
// is its root as JSON, then frames for its lacking chunks. source is only shown.
func (c *Client) ImportSnapshot(ctx context.Context, request SnapshotRequest, source string, root snapshot.Root, frames io.Reader) (snapshot.Info, error) {
	head, err := json.Marshal(root)
	if err != nil {
		return snapshot.Info{}, err
	}
	query := url.Values{"source": {source}, "force": {strconv.FormatBool(request.Force)}}
	return call[snapshot.Info](ctx, c, http.MethodPut, snapshotPath(request.Name)+"?"+query.Encode(), inLargeChunks(io.MultiReader(bytes.NewReader(head), frames)))
}

// ErrorTrailer holds an [Error], as JSON in a query's escapes, after a stream that failed on its way.
const ErrorTrailer = "Sbx-Error"

// withTrailer ends a body with the error of its [ErrorTrailer].
type withTrailer struct{ response *http.Response }

func (w withTrailer) Close() error { return w.response.Body.Close() }

func (w withTrailer) Read(p []byte) (int, error) {
	n, err := w.response.Body.Read(p)
	if err == nil {
		return n, nil
	}
	failure := new(Error)
	if text, _ := url.QueryUnescape(w.response.Trailer.Get(ErrorTrailer)); json.Unmarshal([]byte(text), failure) == nil {
		return n, failure
	}
	return n, err
}
