package memory

import (
	"context"
	"slices"
	"time"
)

// Action says how a version came about.
type Action string

// The actions.
const (
	// ActionWrite is a sandbox's change that needed no review.
	ActionWrite  Action = "write"
	ActionAccept Action = "accept"
	ActionPut    Action = "put"
	ActionRemove Action = "remove"
	ActionRevert Action = "revert"
	// ActionForget starts a history, with the notes that the forgotten one left.
	ActionForget Action = "forget"
	// ActionMerge is what an import kept of an ActionForget.
	ActionMerge Action = "merge"
)

// Version is one step in a store's history.
type Version struct {
	// Number can change when an import puts other versions first. ID never does.
	Number  int       `json:"number"`
	ID      string    `json:"id"`
	At      time.Time `json:"at"`
	Action  Action    `json:"action"`
	Sandbox string    `json:"sandbox,omitempty"`
	Run     string    `json:"run,omitempty"`
	Changes []Change  `json:"changes"`
}

// Kind says what a change does to a note.
type Kind string

// The kinds.
const (
	Added   Kind = "added"
	Edited  Kind = "edited"
	Removed Kind = "removed"
)

func kindOf(was, hash string) Kind {
	switch {
	case hash == "":
		return Removed
	case was == "":
		return Added
	}
	return Edited
}

// Change is what a version did to one note.
type Change struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
}

// Filter selects versions or pending changes. An empty field matches all.
type Filter struct{ Sandbox, Run string }

// Log lists a store's versions, the latest first.
func (db *DB) Log(ctx context.Context, store string, filter Filter) (versions []Version, err error) {
	err = inStore(ctx, db.read, store, func(h *history) error {
		if versions, err = h.versions(filter); err != nil {
			return err
		}
		steps, err := h.steps()
		for i, v := range versions {
			versions[i].Changes = []Change{}
			for _, s := range steps[v.Number] {
				versions[i].Changes = append(versions[i].Changes, Change{s.path, kindOf(s.from.hash, s.to.hash)})
			}
		}
		return err
	})
	slices.Reverse(versions)
	return versions, err
}

// versions returns the oldest first, without their changes.
func (h *history) versions(filter Filter) ([]Version, error) {
	return collect(h.txn, func(v *Version) []any { return []any{&v.Number, &v.ID, millis{&v.At}, &v.Action, &v.Sandbox, &v.Run} },
		`SELECT number, id, at, action, sandbox, run FROM versions
		WHERE history = ?1 AND ?2 IN ('', sandbox) AND ?3 IN ('', run) ORDER BY number`, h.id, filter.Sandbox, filter.Run)
}

// steps returns each version's changes, in their order. A step's from has only its hash.
func (h *history) steps() (map[int][]step, error) {
	type numbered struct {
		step
		number int
	}
	rows, err := collect(h.txn, func(s *numbered) []any {
		return []any{&s.number, &s.path, &s.from.hash, &s.to.hash, &s.to.size, &s.to.change}
	}, `SELECT number, path, was, hash, size, id FROM changes WHERE history = ? ORDER BY number, id`, h.id)
	steps := map[int][]step{}
	for _, row := range rows {
		steps[row.number] = append(steps[row.number], row.step)
	}
	return steps, err
}

// version is at for a number that the user gave.
func (h *history) version(number int) (*tree, error) {
	if number > h.last || number <= h.last-h.used.versions {
		return nil, refuse(ErrNotFound, "list them with: sbx memory log "+h.store, "memory store %s has no version %d", h.store, number)
	}
	return h.at(number)
}

// Revert makes a new version with the notes that an earlier one left.
func (db *DB) Revert(ctx context.Context, store string, version int) (result Result, err error) {
	err = inStore(ctx, db.write, store, func(h *history) error {
		target, err := h.version(version)
		if err != nil {
			return err
		}
		result, err = h.commit(ActionRevert, func() error { return h.become(target) })
		return err
	})
	return result, err
}
