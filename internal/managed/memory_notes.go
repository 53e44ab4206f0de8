package managed

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Memory is a note or, with only Type and Path, a folder that a list has rolled up.
type Memory struct {
	Type string `json:"type"`
	Path string `json:"path"`
	*MemoryDetails
}

// MemoryDetails is what a note has and a folder has not.
type MemoryDetails struct {
	ID               string    `json:"id"`
	MemoryStoreID    string    `json:"memory_store_id"`
	MemoryVersionID  string    `json:"memory_version_id"`
	Content          *string   `json:"content"`
	ContentSHA256    string    `json:"content_sha256"`
	ContentSizeBytes int       `json:"content_size_bytes"`
	CreatedAt        time.Time `json:"created_at"`
	UpdatedAt        time.Time `json:"updated_at"`
}

func noteRoutes() []Route {
	const all, one = " /v1/memory_stores/{memory_store_id}/memories", " /v1/memory_stores/{memory_store_id}/memories/{memory_id}"
	return []Route{
		answerNoteChange("POST"+all, "Write a new note", (*Service).createMemory),
		answer("GET"+all, "List a store's notes by path", (*Service).listMemories),
		answer("GET"+one, "Read a note", (*Service).getMemory),
		answerNoteChange("POST"+one, "Edit or move a note", (*Service).updateMemory),
		answerNoteRemoval("DELETE"+one, "Delete a note, which stays in the history", (*Service).deleteMemory),
	}
}

func (h *noteHistory) show(ctx context.Context, c noteChange) (Memory, error) {
	content, err := h.content(ctx, c)
	return Memory{Type: "memory", Path: "/" + c.Path, MemoryDetails: &MemoryDetails{
		ID: c.memoryID, MemoryStoreID: h.store.ID, MemoryVersionID: c.id(), Content: content,
		ContentSHA256: c.SHA256, ContentSizeBytes: c.Bytes, CreatedAt: c.noteCreatedAt, UpdatedAt: c.At,
	}}, err
}

func (s *Service) getMemory(r *http.Request) (Memory, error) {
	h, err := s.readNotes(r, "full")
	if err != nil {
		return Memory{}, err
	}
	note, err := h.note(r.PathValue("memory_id"))
	if err != nil {
		return Memory{}, err
	}
	return h.show(r.Context(), note)
}

// noteQuery is a list's query. Its cursor is the last path seen, so that a change between pages skips nothing.
type noteQuery struct {
	prefix, after string
	shallow       bool
	limit         int
}

func readNoteQuery(r *http.Request) (q noteQuery, err error) {
	query := r.URL.Query()
	after, err := base64.RawURLEncoding.DecodeString(query.Get("page"))
	q = noteQuery{prefix: cmp.Or(query.Get("path_prefix"), "/"), after: string(after), shallow: query.Get("depth") == "1"}
	switch {
	case err != nil || q.after != "" && q.after[0] != '/':
		return q, invalid("page", "it is not a cursor that a list gave")
	case !strings.HasPrefix(q.prefix, "/") || !strings.HasSuffix(q.prefix, "/"):
		return q, invalid("path_prefix", "it starts and ends with a slash, as in /notes/")
	case !q.shallow && cmp.Or(query.Get("depth"), "0") != "0":
		return q, invalid("depth", "it is 0 for all notes, or 1 for one level")
	}
	query.Del("page")
	rest := r.Clone(r.Context())
	rest.URL.RawQuery = query.Encode()
	p, err := readPaging(rest, "asc")
	if q.limit = p.Limit; err == nil && !p.Ascending {
		err = invalid("order", "notes are listed by rising path")
	}
	return q, err
}

func (s *Service) listMemories(r *http.Request) (Page[Memory], error) {
	page := Page[Memory]{Data: []Memory{}}
	q, err := readNoteQuery(r)
	if err != nil {
		return page, err
	}
	h, err := s.readNotes(r, "basic")
	if err != nil {
		return page, err
	}
	for _, path := range slices.Sorted(maps.Keys(h.current)) {
		rest, inside := strings.CutPrefix("/"+path, q.prefix)
		shown := Memory{Path: "/" + path}
		if folder, _, deeper := strings.Cut(rest, "/"); deeper && q.shallow {
			shown = Memory{Type: "memory_prefix", Path: q.prefix + folder + "/"}
		}
		if !inside || shown.Path <= q.after {
			continue
		}
		if len(page.Data) == h.bound(q.limit) {
			page.NextPage = new(base64.RawURLEncoding.EncodeToString([]byte(q.after)))
			break
		}
		if shown.Type == "" {
			if shown, err = h.show(r.Context(), h.current[path]); err != nil {
				return page, err
			}
		}
		page.Data, q.after = append(page.Data, shown), shown.Path
	}
	return page, nil
}
