package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sbx/sbx/internal/memory"
)

// MemoryNote is a note's text.
type MemoryNote struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// MemoryRemoval names notes to remove: all of them, or none.
type MemoryRemoval struct {
	Paths []string `json:"paths"`
}

// MemoryRevert names the version to go back to.
type MemoryRevert struct {
	Version int `json:"version"`
}

// MemoryVerdict names pending changes to accept or reject: all of them, or none.
type MemoryVerdict struct {
	IDs []string `json:"ids"`
	// Force accepts a change whose note has changed in the store since.
	Force bool `json:"force,omitempty"`
}

// memoryPath has the store in the query, where no name can select another route.
func memoryPath(route, store string, pairs ...string) string {
	query := url.Values{"store": {store}}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return "/v1/memory/" + route + "?" + query.Encode()
}

// MemoryStore describes a store, and names the sandboxes that have it.
type MemoryStore struct {
	memory.Store
	Sandboxes []string `json:"sandboxes"`
}

// MemoryStores lists the stores by name.
func (c *Client) MemoryStores(ctx context.Context) ([]MemoryStore, error) {
	return call[[]MemoryStore](ctx, c, http.MethodGet, "/v1/memory/stores", nil)
}

// RemoveMemoryStore deletes a store. One that a sandbox has is refused with [CodeInUse].
func (c *Client) RemoveMemoryStore(ctx context.Context, store string) error {
	return c.do(ctx, http.MethodDelete, memoryPath("stores", store), nil, nil)
}

// MemoryNotes lists a store's notes by path.
func (c *Client) MemoryNotes(ctx context.Context, store string) ([]memory.Note, error) {
	return call[[]memory.Note](ctx, c, http.MethodGet, memoryPath("notes", store), nil)
}

// ReadMemoryNote returns a note as a version left it. Version 0 is the latest.
func (c *Client) ReadMemoryNote(ctx context.Context, store, path string, version int) (MemoryNote, error) {
	return call[MemoryNote](ctx, c, http.MethodGet, memoryPath("note", store, "path", path, "version", strconv.Itoa(version)), nil)
}

// PutMemoryNote writes a note, and creates the store if need be.
func (c *Client) PutMemoryNote(ctx context.Context, store string, note MemoryNote) (memory.Result, error) {
	return call[memory.Result](ctx, c, http.MethodPut, memoryPath("note", store), note)
}

// RemoveMemoryNotes removes notes, as one version.
func (c *Client) RemoveMemoryNotes(ctx context.Context, store string, paths []string) (memory.Result, error) {
	return call[memory.Result](ctx, c, http.MethodPost, memoryPath("remove", store), MemoryRemoval{paths})
}

// MemoryLog lists a store's versions, the latest first.
func (c *Client) MemoryLog(ctx context.Context, store string, filter memory.Filter) ([]memory.Version, error) {
	return call[[]memory.Version](ctx, c, http.MethodGet, memoryPath("versions", store, "sandbox", filter.Sandbox, "run", filter.Run), nil)
}

// RevertMemory makes a new version with the notes that an earlier one left.
func (c *Client) RevertMemory(ctx context.Context, store string, version int) (memory.Result, error) {
	return call[memory.Result](ctx, c, http.MethodPost, memoryPath("revert", store), MemoryRevert{version})
}

// ForgetMemory drops a store's history and keeps its notes.
func (c *Client) ForgetMemory(ctx context.Context, store string) (memory.Result, error) {
	return call[memory.Result](ctx, c, http.MethodDelete, memoryPath("versions", store), nil)
}

// PendingMemory lists the changes that wait for review in a store, or for "" in all.
func (c *Client) PendingMemory(ctx context.Context, store string, filter memory.Filter) ([]memory.Pending, error) {
	return call[[]memory.Pending](ctx, c, http.MethodGet, memoryPath("pending", store, "sandbox", filter.Sandbox, "run", filter.Run), nil)
}

// AcceptMemory applies pending changes.
func (c *Client) AcceptMemory(ctx context.Context, verdict MemoryVerdict) error {
	return c.do(ctx, http.MethodPost, "/v1/memory/accept", verdict, nil)
}

// RejectMemory drops pending changes.
func (c *Client) RejectMemory(ctx context.Context, ids []string) error {
	return c.do(ctx, http.MethodPost, "/v1/memory/reject", MemoryVerdict{IDs: ids}, nil)
}

// ExportMemory streams a store with its history. Reading fails if it is cut short.
func (c *Client) ExportMemory(ctx context.Context, store string) (io.ReadCloser, error) {
	response, err := c.send(ctx, http.MethodGet, memoryPath("export", store), nil, http.Header{})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// CompareMemory says how a store differs from an export.
func (c *Client) CompareMemory(ctx context.Context, store string, export io.Reader) (memory.Divergence, error) {
	return call[memory.Divergence](ctx, c, http.MethodPost, memoryPath("compare", store), io.NopCloser(export))
}

// ImportMemory brings in an export; see [memory.DB.Import].
func (c *Client) ImportMemory(ctx context.Context, store string, export io.Reader) (memory.Imported, error) {
	return call[memory.Imported](ctx, c, http.MethodPost, memoryPath("import", store), io.NopCloser(export))
}
