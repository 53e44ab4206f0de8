package memory

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	pendingIDBytes = 6
	// pendingShares is how many sandboxes' worth of changes can wait in a store.
	// One sandbox's worth is what a store can hold.
	pendingShares = 4
)

// Pending is a sandbox's change that waits for review.
type Pending struct {
	// ID is new at each edit, so it names exactly what was shown.
	ID      string    `json:"id"`
	Store   string    `json:"store"`
	Path    string    `json:"path"`
	Kind    Kind      `json:"kind"`
	Sandbox string    `json:"sandbox"`
	Run     string    `json:"run,omitempty"`
	At      time.Time `json:"at"`
	// Stale says that the store's note has changed since the sandbox started from it.
	Stale bool `json:"stale"`
	// Current is what the store has now, and Content what would replace it.
	Current string `json:"current"`
	Content string `json:"content"`
}

// propose records a change for review. was counts only for the path's first.
func (h *history) propose(c Copy, path, was string, to text) error {
	if to.hash == h.notes[path].hash {
		h.touched[h.store] = true
		return h.exec(`DELETE FROM pending WHERE store = ? AND sandbox_id = ? AND path = ?`, c.Store, c.SandboxID, path)
	}
	var count, bytes, ownCount, ownBytes int
	err := h.row(`SELECT count(*), coalesce(sum(size), 0), coalesce(sum(sandbox_id = ?2), 0), coalesce(sum(size * (sandbox_id = ?2)), 0)
		FROM pending WHERE store = ?1 AND NOT (sandbox_id = ?2 AND path = ?3)`, c.Store, c.SandboxID, path).Scan(&count, &bytes, &ownCount, &ownBytes)
	if err != nil {
		return err
	}
	size := len(to.content)
	if ownCount >= MaxNotes || ownBytes+size > MaxStoreBytes || count >= pendingShares*MaxNotes || bytes+size > pendingShares*MaxStoreBytes {
		return refuse(ErrFull, "accept or reject some; see: sbx memory diff "+c.Store, "too many changes to memory store %s wait for review", c.Store)
	}
	h.touched[h.store] = true
	return h.exec(`INSERT INTO pending VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (store, sandbox_id, path) DO UPDATE
		SET id = excluded.id, sandbox = excluded.sandbox, run = excluded.run, at = excluded.at,
			hash = excluded.hash, size = excluded.size, content = excluded.content`,
		randomID(pendingIDBytes), c.Store, c.SandboxID, path, c.Sandbox, c.Run, time.Now().UnixMilli(), was, to.hash, size, to.content)
}

// dropSettled drops the pending changes that the store has come to equal.
func (t *txn) dropSettled(store string) error {
	return t.exec(`DELETE FROM pending AS p WHERE store = ? AND hash = coalesce((
		SELECT c.hash FROM stores s JOIN notes n ON n.history = s.history JOIN changes c ON c.id = change
		WHERE name = p.store AND n.path = p.path), '')`, store)
}

// Pending lists the changes that wait in a store, or for "" in all, by store, sandbox, run and path.
func (db *DB) Pending(ctx context.Context, store string, filter Filter) (changes []Pending, err error) {
	type hashed struct {
		Pending
		was, now, hash string
	}
	changes = []Pending{}
	err = db.read(ctx, func(t *txn) error {
		if found, err := t.exists(store); err != nil || !found && store != "" {
			return cmp.Or(err, noStore(store))
		}
		rows, err := collect(t, func(p *hashed) []any {
			return []any{&p.ID, &p.Store, &p.Path, &p.Sandbox, &p.Run, millis{&p.At}, &p.was, &p.hash, &p.Content, &p.now, &p.Current}
		}, `SELECT p.id, store, p.path, sandbox, run, at, p.was, p.hash, coalesce(p.content, ''), coalesce(c.hash, ''), coalesce(c.content, '')
			FROM pending p JOIN stores s ON name = store
			LEFT JOIN notes n ON n.history = s.history AND n.path = p.path LEFT JOIN changes c ON c.id = change
			WHERE ?1 IN ('', store) AND ?2 IN ('', sandbox) AND ?3 IN ('', run) ORDER BY store, sandbox, run, p.path`, store, filter.Sandbox, filter.Run)
		for _, row := range rows {
			row.Kind, row.Stale = kindOf(row.now, row.hash), row.was != row.now
			changes = append(changes, row.Pending)
		}
		return err
	})
	return changes, err
}

// proposal is a pending change on its way out.
type proposal struct {
	step
	store, sandbox, run string
	content             []byte
}

// withdraw takes pending changes off the list.
func (t *txn) withdraw(ids []string) ([]proposal, error) {
	var all []proposal
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		var p proposal
		err := t.row(`DELETE FROM pending WHERE id = ? RETURNING store, sandbox, run, path, was, hash, size, content`, id).
			Scan(&p.store, &p.sandbox, &p.run, &p.path, &p.from.hash, &p.to.hash, &p.to.size, &p.content)
		if errors.Is(err, sql.ErrNoRows) {
			return nil, refuse(ErrNotFound, "look again with: sbx memory diff", "no change %.40q waits for review; its sandbox may have edited the note since", id)
		}
		if err != nil {
			return nil, err
		}
		t.touched[p.store] = true
		all = append(all, p)
	}
	return all, nil
}

// Reject drops all of these pending changes, or none. Each is undone in its
// sandbox's folder at the next exchange.
func (db *DB) Reject(ctx context.Context, ids []string) error {
	return db.write(ctx, func(t *txn) error {
		_, err := t.withdraw(ids)
		return err
	})
}

// Accept applies all of these pending changes, or none, as one version for each
// sandbox and run. Without force, it refuses one whose note has changed since.
func (db *DB) Accept(ctx context.Context, ids []string, force bool) error {
	byAuthor := func(a, b proposal) int {
		return cmp.Or(cmp.Compare(a.store, b.store), cmp.Compare(a.sandbox, b.sandbox), cmp.Compare(a.run, b.run))
	}
	return db.write(ctx, func(t *txn) error {
		all, err := t.withdraw(ids)
		if err != nil {
			return err
		}
		slices.SortFunc(all, func(a, b proposal) int { return cmp.Or(byAuthor(a, b), roomFirst(a.step, b.step)) })
		var h *history
		for i, p := range all {
			if i == 0 || byAuthor(all[i-1], p) != 0 {
				if h, err = t.open(p.store); err != nil {
					return err
				}
				h.begin(ActionAccept, p.sandbox, p.run)
			}
			if now := h.notes[p.path].hash; now != p.from.hash && now != p.to.hash && !force {
				return refuse(ErrConflict, fmt.Sprintf("compare them with `sbx memory diff %s`; then reject the change, or accept it with --force", p.store),
					"%s's change to %s in memory store %s would replace another that it has not seen; nothing was accepted", p.sandbox, p.path, p.store)
			}
			if err := h.set(p.path, text{p.to.hash, p.content}); err != nil {
				return err
			}
		}
		return nil
	})
}
