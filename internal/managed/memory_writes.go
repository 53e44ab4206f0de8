package managed

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/memory"
)

// MemoryRequest creates or updates a note.
type MemoryRequest struct {
	Path         *string             `json:"path,omitempty"`
	Content      *string             `json:"content,omitempty"`
	Precondition *MemoryPrecondition `json:"precondition,omitempty"`
}

// MemoryPrecondition makes an update depend on the content that it replaces.
type MemoryPrecondition struct {
	Type          string `json:"type"`
	ContentSHA256 string `json:"content_sha256"`
}

// noteConflict is a refusal for which the SDKs have a type of its own.
type noteConflict struct {
	Type                string `json:"type"`
	Message             string `json:"message"`
	ConflictingMemoryID string `json:"conflicting_memory_id,omitempty"`
	ConflictingPath     string `json:"conflicting_path,omitempty"`
}

func (c *noteConflict) Error() string { return c.Message }

func answerNoteChange(pattern, summary string, handle func(*Service, *http.Request, MemoryRequest) (Memory, error)) Route {
	route := answerBody(pattern, summary, handle)
	route.Serve = serveNoteConflicts(func(s *Service, r *http.Request) (Memory, error) {
		in, err := readBody[MemoryRequest](r)
		if err != nil {
			return Memory{}, err
		}
		return handle(s, r, in)
	})
	return route
}

func answerNoteRemoval(pattern, summary string, handle func(*Service, *http.Request) (DeletedMemory, error)) Route {
	route := answer(pattern, summary, handle)
	route.Serve = serveNoteConflicts(handle)
	return route
}

func serveNoteConflicts[Out any](handle func(*Service, *http.Request) (Out, error)) func(*Service, http.ResponseWriter, *http.Request) {
	return func(s *Service, w http.ResponseWriter, r *http.Request) {
		result, err := handle(s, r)
		if refusal, ok := errors.AsType[*noteConflict](err); ok {
			id := "req_" + rand.Text()
			w.Header().Set("X-Should-Retry", "false")
			w.Header().Set("Request-Id", id)
			writeJSON(w, http.StatusConflict, map[string]any{"type": "error", "error": refusal, "request_id": id})
		} else if err != nil {
			WriteError(w, err)
		} else {
			writeJSON(w, http.StatusOK, result)
		}
	}
}

func (in MemoryRequest) check() error {
	if in.Path != nil {
		path, rooted := strings.CutPrefix(*in.Path, "/")
		if !rooted {
			return invalid("path", "it starts with a slash, as in /topics/build.md")
		} else if err := memory.CheckPath(path); err != nil {
			return invalid("path", "%v; use one such as /topics/build.md", err)
		}
	}
	if err := memory.CheckNote("text", []byte(*cmp.Or(in.Content, new("")))); err != nil {
		return invalid("content", "it is text of at most %d KiB, without NUL characters; split a longer note", memory.MaxNoteBytes>>10)
	}
	if in.Precondition == nil {
		return nil
	} else if in.Precondition.Type != "content_sha256" {
		return invalid("precondition.type", "it must be content_sha256")
	}
	return checkSHA256("precondition.content_sha256", in.Precondition.ContentSHA256)
}

func checkSHA256(field, hash string) error {
	if len(hash) != 2*sha256.Size || strings.Trim(hash, "0123456789abcdef") != "" {
		return invalid(field, "it is 64 hexadecimal digits in lower case")
	}
	return nil
}

func staleNote(field string) error {
	return &noteConflict{Type: "memory_precondition_failed_error", Message: field + ": the memory has other content now; read it again"}
}

// rewriteNote applies what plan makes of the store as it is, and leaves the history as it is afterwards.
func (s *Service) rewriteNote(r *http.Request, plan func(*noteHistory) (memory.Rewrite, error)) (*noteHistory, memory.Rewrite, error) {
	h, err := s.readNotes(r, "basic")
	if err != nil {
		return nil, memory.Rewrite{}, err
	}
	ctx := context.WithoutCancel(r.Context())
	defer s.host.ExchangeMemory(ctx, h.store.Store)
	defer s.lock("notes")()
	const tries = 3 // sandboxes and the CLI do not wait for the lock
	for try := 1; ; try++ {
		if err := h.load(ctx); err != nil {
			return nil, memory.Rewrite{}, err
		}
		change, err := plan(h)
		if err := cmp.Or(err, h.checkFree(change)); err != nil {
			return nil, change, err
		}
		if _, err = h.db.Rewrite(ctx, h.store.Store, change); err == nil {
			return h, change, h.load(ctx)
		} else if !errors.Is(err, memory.ErrConflict) || try == tries {
			return nil, change, memoryRefusal(err)
		}
	}
}

func (h *noteHistory) checkFree(change memory.Rewrite) error {
	for path, other := range h.current {
		if path != change.From && (strings.HasPrefix(path+"/", change.To+"/") || strings.HasPrefix(change.To, path+"/")) {
			return &noteConflict{Type: "memory_path_conflict_error", ConflictingMemoryID: other.memoryID, ConflictingPath: "/" + path,
				Message: fmt.Sprintf("path: memory %s at /%s is in the way; update, move or delete it", other.memoryID, path)}
		}
	}
	return nil
}

func (s *Service) writeNote(r *http.Request, in MemoryRequest, plan func(*noteHistory) (memory.Rewrite, error)) (Memory, error) {
	if err := in.check(); err != nil {
		return Memory{}, err
	}
	h, made, err := s.rewriteNote(r, func(h *noteHistory) (memory.Rewrite, error) {
		change, err := plan(h)
		return change, cmp.Or(h.store.checkLive(), err)
	})
	if err != nil {
		return Memory{}, err
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(made.Content))
	for _, change := range slices.Backward(h.changes) { // a sandbox may have changed it again already
		if change.Path == made.To && change.SHA256 == hash {
			return h.show(r.Context(), change)
		}
	}
	return Memory{}, conflict("the memory was written, and has been replaced since; read it again")
}

func (s *Service) createMemory(r *http.Request, in MemoryRequest) (Memory, error) {
	switch {
	case in.Path == nil:
		return Memory{}, invalid("path", "it is required")
	case in.Content == nil:
		return Memory{}, invalid("content", `it is required; send "" for an empty memory`)
	case in.Precondition != nil:
		return Memory{}, invalid("precondition", "only an update takes one")
	}
	return s.writeNote(r, in, func(*noteHistory) (memory.Rewrite, error) {
		return memory.Rewrite{To: (*in.Path)[1:], Content: []byte(*in.Content)}, nil
	})
}

func (s *Service) updateMemory(r *http.Request, in MemoryRequest) (Memory, error) {
	return s.writeNote(r, in, func(h *noteHistory) (change memory.Rewrite, err error) {
		note, err := h.note(r.PathValue("memory_id"))
		if err != nil {
			return change, err
		}
		old, err := h.read(r.Context(), note)
		change = memory.Rewrite{From: note.Path, Was: note.SHA256, To: (*cmp.Or(in.Path, new("/"+note.Path)))[1:], Content: []byte(*cmp.Or(in.Content, &old))}
		// A repeated request succeeds, since what it asks for is so.
		if done := change.To == note.Path && string(change.Content) == old; !done && in.Precondition != nil && in.Precondition.ContentSHA256 != note.SHA256 {
			return change, cmp.Or(err, staleNote("precondition.content_sha256"))
		}
		return change, err
	})
}

func (s *Service) deleteMemory(r *http.Request) (DeletedMemory, error) {
	const field = "expected_content_sha256"
	id, expected := r.PathValue("memory_id"), r.URL.Query().Get(field)
	if err := checkSHA256(field, expected); r.URL.Query().Has(field) && err != nil {
		return DeletedMemory{}, err
	}
	_, _, err := s.rewriteNote(r, func(h *noteHistory) (memory.Rewrite, error) {
		note, err := h.note(id)
		if err == nil && expected != "" && expected != note.SHA256 {
			err = staleNote(field)
		}
		return memory.Rewrite{From: note.Path, Was: note.SHA256}, err
	})
	return DeletedMemory{ID: id, Type: "memory_deleted"}, err
}
