package memory

import (
	"context"
	"fmt"
	"time"
)

// Store describes a store.
type Store struct {
	Name  string `json:"name"`
	Notes int    `json:"notes"`
	Bytes int    `json:"bytes"`
	// Version is the number of the latest, or 0.
	Version   int       `json:"version"`
	Pending   int       `json:"pending"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// Ensure creates a store unless it exists.
func (db *DB) Ensure(ctx context.Context, store string) (created bool, err error) {
	err = db.write(ctx, func(t *txn) (err error) {
		created, err = t.ensure(store)
		return err
	})
	return created && err == nil, err
}

func (t *txn) exists(store string) (found bool, err error) {
	err = t.row(`SELECT EXISTS (SELECT 1 FROM stores WHERE name = ?)`, store).Scan(&found)
	return found, err
}

func (t *txn) ensure(store string) (created bool, err error) {
	if err := CheckName(store); err != nil {
		return false, err
	}
	if found, err := t.exists(store); found || err != nil {
		return false, err
	}
	h, err := t.newHistory(store)
	if err != nil {
		return false, err
	}
	t.touched[store] = true
	return true, t.exec(`INSERT INTO stores VALUES (?, ?, ?)`, store, h.id, time.Now().UnixMilli())
}

func (t *txn) openOrCreate(store string) (*history, error) {
	if _, err := t.ensure(store); err != nil {
		return nil, err
	}
	return t.open(store)
}

// Stores lists the stores by name.
func (db *DB) Stores(ctx context.Context) (stores []Store, err error) {
	err = db.read(ctx, func(t *txn) error {
		stores, err = collect(t, func(s *Store) []any {
			return []any{&s.Name, &s.Notes, &s.Bytes, &s.Version, &s.Pending, millis{&s.CreatedAt}, millis{&s.UpdatedAt}}
		}, `SELECT name,
				(SELECT count(*) FROM notes WHERE history = s.history),
				(SELECT coalesce(sum(size), 0) FROM notes n JOIN changes c ON c.id = change WHERE n.history = s.history),
				(SELECT coalesce(max(number), 0) FROM versions WHERE history = s.history),
				(SELECT count(*) FROM pending WHERE store = name),
				created_at,
				(SELECT coalesce(max(at), s.created_at) FROM versions WHERE history = s.history)
			FROM stores s ORDER BY name`)
		return err
	})
	return stores, err
}

// RemoveStore deletes a store with its history and its pending changes.
func (db *DB) RemoveStore(ctx context.Context, store string) error {
	return inStore(ctx, db.write, store, func(h *history) error {
		h.touched[store] = true
		if err := h.exec(`DELETE FROM stores WHERE name = ?`, store); err != nil {
			return err
		}
		return h.exec(`DELETE FROM histories WHERE id = ?`, h.id)
	})
}

// millis scans a column of Unix milliseconds.
type millis struct{ into *time.Time }

func (m millis) Scan(value any) error {
	number, ok := value.(int64)
	if !ok {
		return fmt.Errorf("%T is not a time", value)
	}
	*m.into = time.UnixMilli(number).UTC()
	return nil
}
