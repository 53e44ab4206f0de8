package memory

import (
	"context"
	"time"
)

// Note describes a note, and the version that last changed it.
type Note struct {
	Path      string    `json:"path"`
	Bytes     int       `json:"bytes"`
	SHA256    string    `json:"sha256"`
	Version   int       `json:"version"`
	UpdatedAt time.Time `json:"updated_at"`
	Sandbox   string    `json:"sandbox,omitempty"`
	Run       string    `json:"run,omitempty"`
}

// Notes lists a store's notes by path.
func (db *DB) Notes(ctx context.Context, store string) (notes []Note, err error) {
	err = inStore(ctx, db.read, store, func(h *history) error {
		notes, err = collect(h.txn, func(n *Note) []any {
			return []any{&n.Path, &n.Bytes, &n.SHA256, &n.Version, millis{&n.UpdatedAt}, &n.Sandbox, &n.Run}
		}, `SELECT n.path, size, hash, v.number, at, sandbox, run
			FROM notes n JOIN changes c ON c.id = change JOIN versions v ON v.history = c.history AND v.number = c.number
			WHERE n.history = ? ORDER BY n.path`, h.id)
		return err
	})
	return notes, err
}

// Read returns a note as a version left it. Version 0 is the latest.
func (db *DB) Read(ctx context.Context, store, path string, version int) (content []byte, err error) {
	err = inStore(ctx, db.read, store, func(h *history) (err error) {
		from := h.tree
		if version != 0 {
			if from, err = h.version(version); err != nil {
				return err
			}
		}
		switch n := from.notes[path]; {
		case n.hash != "":
			found, err := h.text(n)
			content = found.content
			return err
		case version != 0:
			return refuse(ErrNotFound, "see what each version changed with: sbx memory log "+store, "version %d of memory store %s has no note %.80q", version, store, path)
		}
		return noNote(store, path)
	})
	return content, err
}

func noNote(store, path string) error {
	return refuse(ErrNotFound, "list them with: sbx memory ls "+store, "memory store %s has no note %.80q", store, path)
}

// Result says where a change left a store.
type Result struct {
	Version int `json:"version"`
	// Changed is false if the store was that way already.
	Changed bool `json:"changed"`
}

// commit makes one version, by the user, of what work changes.
func (h *history) commit(action Action, work func() error) (Result, error) {
	before := h.last
	h.begin(action, "", "")
	err := work()
	return Result{h.last, h.last != before}, err
}

// Put writes a note, and creates the store if need be.
func (db *DB) Put(ctx context.Context, store, path string, content []byte) (result Result, err error) {
	if err := CheckNote(path, content); err != nil {
		return result, err
	}
	err = db.write(ctx, func(t *txn) error {
		h, err := t.openOrCreate(store)
		if err != nil {
			return err
		}
		result, err = h.commit(ActionPut, func() error { return h.set(path, textOf(content)) })
		return err
	})
	return result, err
}

// Remove removes all of these notes, or none.
func (db *DB) Remove(ctx context.Context, store string, paths ...string) (result Result, err error) {
	err = inStore(ctx, db.write, store, func(h *history) error {
		for _, path := range paths {
			if h.notes[path].hash == "" {
				return noNote(store, path)
			}
		}
		result, err = h.commit(ActionRemove, func() error {
			for _, path := range paths {
				if err := h.set(path, text{}); err != nil {
					return err
				}
			}
			return nil
		})
		return err
	})
	return result, err
}
