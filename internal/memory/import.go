package memory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Divergence counts the versions that only one of a store and its copy has.
type Divergence struct {
	// Behind are the copy's: to overwrite it would lose them.
	Behind int `json:"behind"`
	// Ahead are the store's.
	Ahead int `json:"ahead"`
}

// Compare checks an export, and says how the store differs from it.
func (db *DB) Compare(ctx context.Context, store string, r io.Reader) (d Divergence, err error) {
	remote, err := decode(r, db.bound, nil)
	if err != nil {
		return d, err
	}
	err = inStore(ctx, db.read, store, func(h *history) error {
		local, err := h.lineage()
		d = Divergence{len(remote.notIn(local)), len(local.notIn(remote))}
		return err
	})
	return d, err
}

// Imported is the result of an import. Its counts are from before.
type Imported struct {
	Divergence
	// Conflicts are the new notes that hold this machine's side of a conflict.
	Conflicts []string `json:"conflicts,omitempty"`
}

// Import brings in an export, and creates the store if need be. Unless the
// store has all of it already, the export's history becomes the store's, with
// the versions that only the store had made again on top. An error changes nothing.
func (db *DB) Import(ctx context.Context, store string, r io.Reader) (result Imported, err error) {
	if err := CheckName(store); err != nil {
		return result, err
	}
	// A slow download must not hold the write lock, so it goes to a file first.
	spool, err := os.CreateTemp(filepath.Dir(db.path), ".memory-import-")
	if err != nil {
		return result, fmt.Errorf("make room for the store's copy: %w", err)
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return result, err
	}
	remote, err := decode(io.TeeReader(r, spool), db.bound, nil)
	if err != nil {
		return result, err
	}
	err = db.write(ctx, func(t *txn) error {
		old, err := t.openOrCreate(store)
		if err != nil {
			return err
		}
		local, err := old.lineage()
		if err != nil {
			return err
		}
		result.Divergence = Divergence{len(remote.notIn(local)), len(local.notIn(remote))}
		// Of two orders of the same versions the copy's wins, or they would never agree.
		if result.Behind == 0 && (result.Ahead > 0 || slices.Equal(local.ids(), remote.ids())) {
			return nil
		}
		// Two full histories must merge, since only then can one forget and push.
		t.bound = bound{2 * db.bound.versions, 2 * db.bound.bytes}
		h, err := t.newHistory(store)
		if err != nil {
			return err
		}
		if _, err := decode(io.NewSectionReader(spool, 0, maxExportBytes), db.bound, h); err != nil {
			return err
		}
		if err := h.remember(remote.forgotten); err != nil {
			return err
		}
		if result.Conflicts, err = h.replay(old, local, remote); errors.Is(err, ErrFull) {
			return fmt.Errorf("the store and its copy do not fit together: %w", err)
		} else if err != nil {
			return err
		}
		return h.replace(old)
	})
	return result, err
}

// replay makes the versions that only old has again, on top of the remote ones in h.
func (h *history) replay(old *history, local, remote lineage) (conflicts []string, err error) {
	steps, err := old.steps()
	if err != nil {
		return nil, err
	}
	for _, v := range local.notIn(remote) {
		if v.Action == ActionForget {
			v.Action = ActionMerge
			if steps[v.Number], err = h.forgottenSteps(old, local, remote); err != nil {
				return nil, err
			}
		}
		if err := h.add(v); err != nil {
			return nil, err
		}
		for _, s := range steps[v.Number] {
			to, err := h.text(s.to)
			if err != nil {
				return nil, err
			}
			at, err := h.merge(s.path, s.from.hash, to, v.Sandbox)
			if err != nil {
				return nil, err
			}
			if at != s.path && at != "" {
				conflicts = append(conflicts, at)
			}
		}
	}
	slices.Sort(conflicts)
	return slices.Compact(conflicts), nil
}

// forgottenSteps returns what old's forgotten versions did that the remote
// ones lack: the way from the last version that both had to the notes that
// were kept. If the remote has forgotten that one too, every note counts as
// new, which can bring a removed note back but loses none.
func (h *history) forgottenSteps(old *history, local, remote lineage) ([]step, error) {
	known := remote.known()
	if !slices.ContainsFunc(local.forgotten, func(id string) bool { return !known[id] }) {
		return nil, nil
	}
	forgotten, shared := setOf(local.forgotten), 0
	for _, v := range remote.versions {
		if !forgotten[v.ID] {
			break
		}
		shared = v.Number
	}
	from, err := h.at(shared)
	if err != nil {
		return nil, err
	}
	to, err := old.at(local.versions[0].Number)
	if err != nil {
		return nil, err
	}
	return from.stepsTo(to), nil
}
