package memory

import "context"

// maxForgotten holds the IDs of the longest history that an import can leave.
const maxForgotten = 2 * MaxVersions

// Forget replaces a store's history by one version that holds its notes. The
// IDs of the latest versions stay, so that a copy elsewhere which still has
// them is not taken for one that has moved on.
func (db *DB) Forget(ctx context.Context, store string) (result Result, err error) {
	err = inStore(ctx, db.write, store, func(old *history) error {
		if result.Version = old.last; old.used.versions <= 1 {
			return nil
		}
		l, err := old.lineage()
		if err != nil {
			return err
		}
		h, err := old.newHistory(store)
		if err != nil {
			return err
		}
		ids := append(l.forgotten, l.ids()...)
		if err := h.remember(ids[max(0, len(ids)-maxForgotten):]); err != nil {
			return err
		}
		if old.last < maxVersionNumber/2 { // an import can have used the numbers up
			h.last = old.last
		}
		h.begin(ActionForget, "", "")
		if err := h.add(*h.next); err != nil {
			return err
		}
		if err := h.become(old.tree); err != nil {
			return err
		}
		result = Result{h.last, true}
		return h.replace(old)
	})
	return result, err
}

func (h *history) remember(forgotten []string) error {
	for _, id := range forgotten {
		if err := h.exec(`INSERT INTO forgotten VALUES (NULL, ?, ?)`, h.id, id); err != nil {
			return err
		}
	}
	return nil
}

// lineage is a history without its content.
type lineage struct {
	// forgotten are the versions whose outcome the first one holds.
	forgotten []string
	versions  []Version
}

func (h *history) lineage() (l lineage, err error) {
	l.forgotten, err = collect(h.txn, func(id *string) []any { return []any{id} }, `SELECT id FROM forgotten WHERE history = ? ORDER BY position`, h.id)
	if err == nil {
		l.versions, err = h.versions(Filter{})
	}
	return l, err
}

func (l lineage) ids() []string {
	ids := make([]string, len(l.versions))
	for i, v := range l.versions {
		ids[i] = v.ID
	}
	return ids
}

func (l lineage) known() map[string]bool { return setOf(l.forgotten, l.ids()) }

// notIn returns the versions that other neither has nor has forgotten.
func (l lineage) notIn(other lineage) (own []Version) {
	known := other.known()
	for _, v := range l.versions {
		if !known[v.ID] {
			own = append(own, v)
		}
	}
	return own
}

func setOf(lists ...[]string) map[string]bool {
	set := map[string]bool{}
	for _, list := range lists {
		for _, item := range list {
			set[item] = true
		}
	}
	return set
}
