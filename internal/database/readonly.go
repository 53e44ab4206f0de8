package database

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
)

// OpenReadOnly opens an existing database beside the daemon, or without it. It
// migrates nothing, and hardly waits for a lock. The path is absolute.
func OpenReadOnly(path string) (*sql.DB, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular(), info.Size() == 1: // SQLite takes one byte for an empty file
		return nil, ErrDamaged
	}
	options := url.Values{"mode": {"ro"}, "_pragma": {"busy_timeout(500)"}}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
}

// Verify reads a whole database, however large, and reports damage. It wraps
// [os.ErrNotExist] if there is none.
func Verify(ctx context.Context, path string) error {
	db, err := OpenReadOnly(path)
	if err != nil {
		return explain(path, err)
	}
	defer db.Close()
	var verdict string
	if err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return explain(path, err)
	}
	if verdict != "ok" {
		return explain(path, fmt.Errorf("%w: %q", ErrDamaged, verdict))
	}
	return nil
}
