package memory

import (
	"database/sql"
	"errors"
	"fmt"
	"time"
)

const versionIDBytes = 16

// history is one store's versions and its notes after the last, within a transaction.
type history struct {
	*txn
	*tree
	store string
	id    int64
	// used is what counts against the bound.
	used bound
	last int
	// next is written with the first change that it gets.
	next *Version
}

func (t *txn) open(store string) (*history, error) {
	h := &history{txn: t, store: store}
	err := t.row(`SELECT id, bytes,
			coalesce((SELECT min(number) FROM versions WHERE history = h.id), 1),
			coalesce((SELECT max(number) FROM versions WHERE history = h.id), 0)
		FROM stores JOIN histories h ON h.id = history WHERE name = ?`, store).Scan(&h.id, &h.used.bytes, &h.used.versions, &h.last)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, noStore(store)
	}
	if err != nil {
		return nil, err
	}
	h.used.versions = h.last - h.used.versions + 1 // the numbers have no gaps
	h.tree, err = t.loadTree(`SELECT c.path, hash, size, c.id FROM notes n JOIN changes c ON c.id = change WHERE n.history = ?`, h.id)
	return h, err
}

func noStore(store string) error {
	return refuse(ErrNotFound, "list them with: sbx memory ls", "there is no memory store %.80q", store)
}

func (t *txn) loadTree(query string, args ...any) (*tree, error) {
	steps, err := collect(t, func(s *step) []any { return []any{&s.path, &s.to.hash, &s.to.size, &s.to.change} }, query, args...)
	loaded := newTree()
	for _, s := range steps {
		loaded.place(s.path, s.to)
	}
	return loaded, err
}

// at returns the notes as a version left them.
func (h *history) at(number int) (*tree, error) {
	return h.loadTree(`SELECT path, hash, size, max(id) FROM changes WHERE history = ? AND number <= ? GROUP BY path`, h.id, number)
}

func (t *txn) text(n note) (text, error) {
	loaded := text{hash: n.hash}
	if n.hash == "" {
		return loaded, nil
	}
	err := t.row(`SELECT content FROM changes WHERE id = ?`, n.change).Scan(&loaded.content)
	return loaded, err
}

// newHistory returns an empty history that no store has yet.
func (t *txn) newHistory(store string) (*history, error) {
	h := &history{txn: t, tree: newTree(), store: store}
	err := t.row(`INSERT INTO histories DEFAULT VALUES RETURNING id`).Scan(&h.id)
	return h, err
}

// replace makes h the store's history in place of old.
func (h *history) replace(old *history) error {
	h.touched[h.store] = true
	if err := h.exec(`UPDATE stores SET history = ? WHERE name = ?`, h.id, h.store); err != nil {
		return err
	}
	return h.exec(`DELETE FROM histories WHERE id = ?`, old.id)
}

// begin names the version that the next changes make, if there are any.
func (h *history) begin(action Action, sandbox, run string) {
	h.next = &Version{ID: randomID(versionIDBytes), At: time.Now(), Action: action, Sandbox: sandbox, Run: run}
}

// add writes a version, even if it will get no change.
func (h *history) add(v Version) error {
	if h.used.versions >= h.bound.versions {
		return h.tooLong()
	}
	h.used.versions++
	h.last++
	h.next, h.touched[h.store] = nil, true
	return h.exec(`INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)`, h.id, h.last, v.ID, v.At.UnixMilli(), v.Action, v.Sandbox, v.Run)
}

func (h *history) tooLong() error {
	return refuse(ErrFull, "drop the history and keep the notes with: sbx memory forget "+h.store, "the history of memory store %s is full", h.store)
}

// set changes one note. A refusal leaves everything as it was.
func (h *history) set(path string, to text) error {
	old, n := h.notes[path], note{hash: to.hash, size: len(to.content)}
	if old.hash == n.hash {
		return nil
	}
	if err := h.checkRoom(path, old, n); err != nil {
		return err
	}
	if h.next != nil {
		if err := h.add(*h.next); err != nil {
			return err
		}
	}
	err := h.row(`INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id`, h.id, h.last, path, old.hash, n.hash, n.size, to.content).Scan(&n.change)
	if err != nil {
		return err
	}
	h.place(path, n)
	h.used.bytes += cost(path, n.size)
	if err := h.exec(`UPDATE histories SET bytes = ? WHERE id = ?`, h.used.bytes, h.id); err != nil {
		return err
	}
	if n.hash == "" {
		return h.exec(`DELETE FROM notes WHERE history = ? AND path = ?`, h.id, path)
	}
	return h.exec(`INSERT OR REPLACE INTO notes VALUES (?, ?, ?)`, h.id, path, n.change)
}

func (h *history) checkRoom(path string, old, n note) error {
	makeRoom := fmt.Sprintf("make room with: sbx memory rm %s PATH", h.store)
	switch {
	case old.hash == "" && h.blocked(path):
		return refuse(ErrConflict, "use another path, or remove what is in the way; see: sbx memory ls "+h.store,
			"%s would make one path of memory store %s both a note and a folder", path, h.store)
	case old.hash == "" && len(h.notes) >= MaxNotes:
		return refuse(ErrFull, makeRoom, "memory store %s holds at most %d notes", h.store, MaxNotes)
	case h.bytes-old.size+n.size > MaxStoreBytes:
		return refuse(ErrFull, makeRoom, "memory store %s holds at most %d MiB", h.store, MaxStoreBytes>>20)
	case h.used.bytes+cost(path, n.size) > h.bound.bytes:
		return h.tooLong()
	}
	return nil
}

// become makes the notes equal to target's.
func (h *history) become(target *tree) error {
	for _, s := range h.stepsTo(target) {
		to, err := h.text(s.to)
		if err != nil {
			return err
		}
		if err := h.set(s.path, to); err != nil {
			return err
		}
	}
	return nil
}
