// Package memory keeps the notes that agents carry from one run to the next.
//
// A store is a folder of text notes with a history. [DB.Exchange] reconciles
// it with a sandbox's copy, and [DB.Export] and [DB.Import] with another
// machine's. Later releases must go on reading what Export writes.
package memory

import (
	"context"
	"database/sql"
	"sync"

	"github.com/sbx/sbx/internal/database"
)

// migrations are numbered by position, so only ever append. A history is apart
// from its store so that a new one can be built beside the one that it replaces.
// Wherever a hash is empty, there is no note.
var migrations = []string{`
CREATE TABLE histories (id INTEGER PRIMARY KEY, bytes INTEGER NOT NULL DEFAULT 0) STRICT;
CREATE TABLE stores (name TEXT PRIMARY KEY, history INTEGER NOT NULL REFERENCES histories, created_at INTEGER NOT NULL) STRICT;
CREATE TABLE versions (
	history INTEGER NOT NULL REFERENCES histories ON DELETE CASCADE,
	number INTEGER NOT NULL,
	id TEXT NOT NULL,
	at INTEGER NOT NULL,
	action TEXT NOT NULL,
	sandbox TEXT NOT NULL,
	run TEXT NOT NULL,
	PRIMARY KEY (history, number)
) STRICT;
CREATE TABLE changes (
	id INTEGER PRIMARY KEY,
	history INTEGER NOT NULL REFERENCES histories ON DELETE CASCADE,
	number INTEGER NOT NULL,
	path TEXT NOT NULL,
	was TEXT NOT NULL,
	hash TEXT NOT NULL,
	size INTEGER NOT NULL,
	content BLOB
) STRICT;
CREATE INDEX changes_by_version ON changes (history, number);
CREATE TABLE notes (
	history INTEGER NOT NULL REFERENCES histories ON DELETE CASCADE,
	path TEXT NOT NULL,
	change INTEGER NOT NULL,
	PRIMARY KEY (history, path)
) STRICT;
CREATE TABLE forgotten (
	position INTEGER PRIMARY KEY,
	history INTEGER NOT NULL REFERENCES histories ON DELETE CASCADE,
	id TEXT NOT NULL
) STRICT;
CREATE TABLE seen (
	store TEXT NOT NULL REFERENCES stores ON DELETE CASCADE,
	sandbox_id TEXT NOT NULL,
	path TEXT NOT NULL,
	hash TEXT NOT NULL,
	offered TEXT NOT NULL,
	written_as TEXT NOT NULL,
	PRIMARY KEY (store, sandbox_id, path)
) STRICT;
CREATE TABLE pending (
	id TEXT NOT NULL UNIQUE,
	store TEXT NOT NULL REFERENCES stores ON DELETE CASCADE,
	sandbox_id TEXT NOT NULL,
	path TEXT NOT NULL,
	sandbox TEXT NOT NULL,
	run TEXT NOT NULL,
	at INTEGER NOT NULL,
	was TEXT NOT NULL,
	hash TEXT NOT NULL,
	size INTEGER NOT NULL,
	content BLOB,
	PRIMARY KEY (store, sandbox_id, path)
) STRICT;
`}

// DB holds every store of a home. It is safe for concurrent use.
type DB struct {
	db    *sql.DB
	path  string
	bound bound

	// writing queues writers here, where a long import cannot time them out.
	writing sync.Mutex

	mu        sync.Mutex
	revisions map[string]uint64
}

const afterDamage = "run `sbx daemon stop` and move that file away; `sbx memory pull` brings back the stores that you have pushed"

// Verify is [database.Verify] for the memory stores.
func Verify(ctx context.Context, path string) error {
	return database.IfDamaged(database.Verify(ctx, path), path, afterDamage)
}

// Open opens or creates the database at path.
func Open(ctx context.Context, path string) (*DB, error) {
	db, err := database.Open(ctx, path, migrations)
	if err != nil {
		return nil, database.IfDamaged(err, path, afterDamage)
	}
	return &DB{db: db, path: path, bound: bound{MaxVersions, MaxHistoryBytes}, revisions: map[string]uint64{}}, nil
}

// Close closes the database.
func (db *DB) Close() error { return db.db.Close() }

// Revision moves whenever a store or its pending changes do. It reads no file,
// and starts again at each [Open].
func (db *DB) Revision(store string) uint64 {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.revisions[store]
}
