// Package store keeps the daemon's state in SQLite: sandboxes, rules, approvals,
// consents and the home's own identity. It holds no secret of the user's.
package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/sbx/sbx/internal/database"
)

// migrations are numbered by position, so only ever append. The JSON in the
// columns is versioned with them.
var migrations = []string{`
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
CREATE TABLE sandboxes (
	id TEXT PRIMARY KEY,
	name TEXT NOT NULL,
	phase TEXT NOT NULL,
	last_used_at INTEGER NOT NULL,
	definition TEXT NOT NULL,
	kits TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX sandbox_names ON sandboxes (name) WHERE phase != 'removing';
CREATE TABLE rules (
	position INTEGER PRIMARY KEY,
	sandbox_id TEXT REFERENCES sandboxes ON DELETE CASCADE,
	rule TEXT NOT NULL
) STRICT;
CREATE TABLE consents (plan_digest TEXT PRIMARY KEY, given_at INTEGER NOT NULL) STRICT;
`, `
ALTER TABLE rules ADD COLUMN approved INTEGER NOT NULL DEFAULT 0;
CREATE TABLE approvals (
	id TEXT PRIMARY KEY,
	sandbox_id TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
	kind TEXT NOT NULL,
	subject TEXT NOT NULL,
	created_at INTEGER NOT NULL,
	UNIQUE (sandbox_id, kind, subject)
) STRICT;
`, `
CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER NOT NULL, body TEXT NOT NULL) STRICT;
CREATE TABLE templates (engine_id TEXT NOT NULL, reference TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (engine_id, reference)) STRICT;
`}

// Store is the state database. It is safe for concurrent use.
type Store struct {
	db   *sql.DB
	path string
}

// Open opens or creates the database at path.
func Open(ctx context.Context, path string) (*Store, error) {
	if err := checkPresent(path); err != nil {
		return nil, err
	}
	db, err := database.Open(ctx, path, migrations)
	if err != nil {
		return nil, err
	}
	return &Store{db, path}, nil
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// Fact returns a value that is made once, by create, and then never changes.
func (s *Store) Fact(ctx context.Context, name string, create func() (string, error)) (string, error) {
	value, err := s.fact(ctx, name)
	if err != nil || value != "" {
		return value, err
	}
	if value, err = create(); err != nil {
		return "", err
	}
	_, err = s.db.ExecContext(ctx, `INSERT INTO facts VALUES (?, ?)`, name, value)
	return value, err
}

func (s *Store) fact(ctx context.Context, name string) (value string, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT value FROM facts WHERE name = ?`, name).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return value, err
}

// AddConsent records that the user agreed to the plan with this digest.
func (s *Store) AddConsent(ctx context.Context, digest string) error {
	_, err := s.db.ExecContext(ctx, `INSERT OR IGNORE INTO consents VALUES (?, ?)`, digest, time.Now().Unix())
	return err
}

// HasConsent reports whether [Store.AddConsent] has recorded the digest.
func (s *Store) HasConsent(ctx context.Context, digest string) (found bool, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM consents WHERE plan_digest = ?)`, digest).Scan(&found)
	return found, err
}

func (s *Store) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // err is the cause, and SQLite may have rolled back already
		return err
	}
	return tx.Commit()
}
