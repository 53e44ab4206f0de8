package memory

import (
	"context"
	"time"
)

// Rewrite is a change to one note that must still be as its caller saw it.
type Rewrite struct {
	// From is the note's path and Was its hex SHA-256, or both are empty for a new note.
	From, Was string
	// To is its path afterwards, or empty to remove it.
	To      string
	Content []byte
}

// Rewrite adds, edits, moves or removes a note in one version. It returns
// ErrConflict if the note has changed, or if another is in the way.
func (db *DB) Rewrite(ctx context.Context, store string, r Rewrite) (result Result, err error) {
	action := ActionRemove
	if r.To != "" {
		if action, err = ActionPut, CheckNote(r.To, r.Content); err != nil {
			return result, err
		}
	}
	err = inStore(ctx, db.write, store, func(h *history) error {
		if h.notes[r.From].hash != r.Was || r.To != r.From && h.notes[r.To].hash != "" {
			return refuse(ErrConflict, "read it again", "memory store %s has changed meanwhile", store)
		}
		result, err = h.commit(action, func() error {
			if r.From != r.To {
				if err := h.set(r.From, text{}); err != nil || r.To == "" {
					return err
				}
			}
			return h.set(r.To, textOf(r.Content))
		})
		return err
	})
	return result, err
}

// Entry is what one version did to one note.
type Entry struct {
	VersionID string
	Version   int
	At        time.Time
	Sandbox   string
	Path      string
	// MovedFrom is the note's former path, if [DB.Rewrite] moved it.
	MovedFrom string
	// SHA256 is empty for a removal.
	SHA256 string
	Bytes  int
}

// Entries lists a store's history note by note, oldest first.
func (db *DB) Entries(ctx context.Context, store string) (entries []Entry, err error) {
	err = inStore(ctx, db.read, store, func(h *history) error {
		versions, err := h.versions(Filter{})
		if err != nil {
			return err
		}
		steps, err := h.steps()
		for _, v := range versions {
			own, movedFrom := steps[v.Number], ""
			if v.Action == ActionPut && len(own) == 2 && own[0].to.hash == "" && own[1].from.hash == "" {
				own, movedFrom = own[1:], own[0].path
			}
			for _, s := range own {
				entries = append(entries, Entry{v.ID, v.Number, v.At, v.Sandbox, s.path, movedFrom, s.to.hash, s.to.size})
			}
		}
		return err
	})
	return entries, err
}
