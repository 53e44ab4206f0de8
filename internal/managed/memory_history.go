package managed

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sbx/sbx/internal/memory"
)

// maxFullPage bounds a list whose entries have their content.
const maxFullPage = 20

// noteChange is an entry of a store's history, with what the SDKs add to it.
type noteChange struct {
	memory.Entry
	memoryID, operation string
	noteCreatedAt       time.Time
}

// noteHistory is a store as one request sees it. Package memory knows notes by
// path, so IDs are derived from the history, whoever wrote it.
type noteHistory struct {
	db      *memory.DB
	store   MemoryStore
	changes []noteChange
	// current has the latest change of each note that exists, by path.
	current map[string]noteChange
	// full asks for content in answers.
	full bool
}

func derivedID(prefix string, parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return fmt.Sprintf("%s_%x", prefix, sum[:12])
}

func (c noteChange) id() string { return derivedID("memver", c.VersionID, c.Path) }

// readNotes takes in what running sandboxes have written first. view is the default of the query's.
func (s *Service) readNotes(r *http.Request, view string) (h *noteHistory, err error) {
	if view = cmp.Or(r.URL.Query().Get("view"), view); view != "basic" && view != "full" {
		return nil, invalid("view", "it is basic or full")
	}
	h = &noteHistory{full: view == "full"}
	if h.db, h.store, err = s.findMemoryStore(r.Context(), r.PathValue("memory_store_id")); err != nil {
		return nil, err
	}
	s.host.ExchangeMemory(r.Context(), h.store.Store)
	return h, h.load(r.Context())
}

func (h *noteHistory) load(ctx context.Context) error {
	entries, err := h.db.Entries(ctx, h.store.Store)
	h.changes, h.current = nil, map[string]noteChange{}
	births := map[string]int{}
	for _, entry := range entries {
		from := cmp.Or(entry.MovedFrom, entry.Path)
		change, existed := h.current[from]
		delete(h.current, from)
		if change.Entry, change.operation = entry, "modified"; !existed {
			// Counting by path keeps most IDs when the history is forgotten or merged.
			births[entry.Path]++
			change.memoryID, change.operation, change.noteCreatedAt = derivedID("mem", h.store.ID, births[entry.Path], entry.Path), "created", entry.At
		}
		if entry.SHA256 == "" {
			change.operation = "deleted"
		} else {
			h.current[entry.Path] = change
		}
		h.changes = append(h.changes, change)
	}
	return memoryRefusal(err)
}

func (h *noteHistory) note(id string) (noteChange, error) {
	for _, change := range h.current {
		if change.memoryID == id {
			return change, nil
		}
	}
	return noteChange{}, notFound("memory", id)
}

func (h *noteHistory) read(ctx context.Context, c noteChange) (string, error) {
	content, err := h.db.Read(ctx, h.store.Store, c.Path, c.Version)
	return string(content), memoryRefusal(err)
}

// content is nil unless the view is full.
func (h *noteHistory) content(ctx context.Context, c noteChange) (*string, error) {
	if !h.full || c.SHA256 == "" {
		return nil, nil
	}
	content, err := h.read(ctx, c)
	return &content, err
}

func (h *noteHistory) bound(limit int) int {
	if h.full {
		return min(limit, maxFullPage)
	}
	return limit
}

// memoryRefusal gives an error of package memory its status.
func memoryRefusal(err error) error {
	for kind, status := range map[error]int{
		memory.ErrNotFound: http.StatusNotFound, memory.ErrConflict: http.StatusConflict, memory.ErrInvalid: http.StatusBadRequest, memory.ErrFull: http.StatusBadRequest,
	} {
		if errors.Is(err, kind) {
			return &Error{Status: status, Message: withHint(err)}
		}
	}
	return err
}
