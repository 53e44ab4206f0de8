package managed

import (
	"context"
	"net/http"
	"slices"
	"time"
)

// MemoryVersion is one change to one note.
type MemoryVersion struct {
	ID               string       `json:"id"`
	Type             string       `json:"type"`
	MemoryID         string       `json:"memory_id"`
	MemoryStoreID    string       `json:"memory_store_id"`
	Operation        string       `json:"operation"`
	Path             string       `json:"path"`
	Content          *string      `json:"content"`
	ContentSHA256    *string      `json:"content_sha256"`
	ContentSizeBytes *int         `json:"content_size_bytes"`
	CreatedAt        time.Time    `json:"created_at"`
	CreatedBy        *MemoryActor `json:"created_by,omitempty"`
	RedactedAt       *time.Time   `json:"redacted_at"`
}

// MemoryActor names the session that made a change. The SDKs have no form for sbx's other authors.
type MemoryActor struct {
	Type      string `json:"type"`
	SessionID string `json:"session_id"`
}

func memoryVersionRoutes() []Route {
	const all = " /v1/memory_stores/{memory_store_id}/memory_versions"
	return []Route{
		answer("GET"+all, "List the changes to a store's notes", (*Service).listMemoryVersions),
		answer("GET"+all+"/{memory_version_id}", "Read a note as one change left it", (*Service).getMemoryVersion),
		refuse("POST"+all+"/{memory_version_id}/redact",
			"a store's history is merged with its copies as a whole, so no one version can be erased; drop all of it with: sbx memory forget STORE"),
	}
}

func (h *noteHistory) showVersion(ctx context.Context, c noteChange) (v MemoryVersion, err error) {
	v = MemoryVersion{ID: c.id(), Type: "memory_version", MemoryID: c.memoryID, MemoryStoreID: h.store.ID, Operation: c.operation, Path: "/" + c.Path, CreatedAt: c.At}
	if c.SHA256 != "" {
		v.ContentSHA256, v.ContentSizeBytes = &c.SHA256, &c.Bytes
	}
	if sessionID, ok := sessionOfSandbox(c.Sandbox); ok {
		v.CreatedBy = &MemoryActor{Type: "session_actor", SessionID: sessionID}
	}
	v.Content, err = h.content(ctx, c)
	return v, err
}

func (s *Service) getMemoryVersion(r *http.Request) (MemoryVersion, error) {
	h, err := s.readNotes(r, "full")
	if err != nil {
		return MemoryVersion{}, err
	}
	id := r.PathValue("memory_version_id")
	i := slices.IndexFunc(h.changes, func(c noteChange) bool { return c.id() == id })
	if i < 0 {
		return MemoryVersion{}, notFound("memory version", id)
	}
	return h.showVersion(r.Context(), h.changes[i])
}

func (s *Service) listMemoryVersions(r *http.Request) (page Page[MemoryVersion], err error) {
	query := r.URL.Query()
	for _, field := range []string{"api_key_id", "service_account_id"} {
		if query.Has(field) {
			return page, invalid(field, "sbx records only sessions as authors; filter by session_id")
		}
	}
	if !slices.Contains([]string{"", "created", "modified", "deleted"}, query.Get("operation")) {
		return page, invalid("operation", "it is created, modified or deleted")
	}
	p, err := readPaging(r, "desc")
	if err != nil {
		return page, err
	}
	h, err := s.readNotes(r, "basic")
	if err != nil {
		return page, err
	}
	matches := func(field, value string) bool { return query.Get(field) == "" || query.Get(field) == value }
	var wanted []positioned[noteChange]
	for i, c := range h.changes {
		sessionID, _ := sessionOfSandbox(c.Sandbox)
		if p.spans(c.At) && matches("memory_id", c.memoryID) && matches("operation", c.operation) && matches("session_id", sessionID) {
			wanted = append(wanted, positioned[noteChange]{int64(i + 1), c})
		}
	}
	p.Limit = h.bound(p.Limit)
	found := pageOf(p, wanted)
	page = Page[MemoryVersion]{Data: make([]MemoryVersion, len(found.Data)), NextPage: found.NextPage, PrevPage: found.PrevPage}
	for i, c := range found.Data {
		if page.Data[i], err = h.showVersion(r.Context(), c); err != nil {
			return page, err
		}
	}
	return page, nil
}
