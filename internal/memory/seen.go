package memory

import "context"

// sighting is what is known of one path in a sandbox's folder.
type sighting struct {
	// hash is what was last there.
	hash string
	// offered is what an unconfirmed edit would leave there; without one it
	// equals hash. Finding either is no change, whenever the daemon died.
	offered string
	// writtenAs is the store's note that a write-only sandbox made from this path.
	writtenAs string
}

func (t *txn) sightings(c Copy) (map[string]sighting, error) {
	type placed struct {
		sighting
		path string
	}
	rows, err := collect(t, func(s *placed) []any { return []any{&s.path, &s.hash, &s.offered, &s.writtenAs} },
		`SELECT path, hash, offered, written_as FROM seen WHERE store = ? AND sandbox_id = ?`, c.Store, c.SandboxID)
	seen := map[string]sighting{}
	for _, row := range rows {
		seen[row.path] = row.sighting
	}
	return seen, err
}

func (t *txn) record(c Copy, path string, s sighting) error {
	if s == (sighting{}) {
		return t.exec(`DELETE FROM seen WHERE store = ? AND sandbox_id = ? AND path = ?`, c.Store, c.SandboxID, path)
	}
	return t.exec(`INSERT OR REPLACE INTO seen VALUES (?, ?, ?, ?, ?, ?)`, c.Store, c.SandboxID, path, s.hash, s.offered, s.writtenAs)
}

// Applied records the edits of the last [DB.Exchange] that were made in the folder.
func (db *DB) Applied(ctx context.Context, c Copy, edits []Edit) error {
	if len(edits) == 0 {
		return nil
	}
	return db.write(ctx, func(t *txn) error {
		for _, edit := range edits {
			var hash string
			if !edit.Remove {
				hash = textOf(edit.Content).hash
			}
			if err := t.record(c, edit.Path, sighting{hash: hash, offered: hash}); err != nil {
				return err
			}
		}
		return nil
	})
}

// Detach forgets what a removed sandbox's folders held. Its pending changes stay.
func (db *DB) Detach(ctx context.Context, sandboxID string) error {
	return db.write(ctx, func(t *txn) error { return t.exec(`DELETE FROM seen WHERE sandbox_id = ?`, sandboxID) })
}
