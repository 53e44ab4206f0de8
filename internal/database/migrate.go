package database

import (
	"context"
	"database/sql"
	"fmt"
	"time"
)

const lockRetry = 10 * time.Millisecond

// migrate writes nothing until it knows that the file is sound and not newer.
func migrate(ctx context.Context, db *sql.DB, migrations []string) error {
	var version int
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version > len(migrations) {
		return fmt.Errorf("%w (schema %d; this release knows up to %d)", ErrNewer, version, len(migrations))
	}
	if version < 0 {
		return fmt.Errorf("%w: its schema number is %d", ErrDamaged, version)
	}
	if err := check(ctx, db); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	for ; version < len(migrations); version++ {
		if err := apply(ctx, db, version+1, migrations[version]); err != nil {
			return fmt.Errorf("migration %d: %w", version+1, err)
		}
	}
	return nil
}

// maxCheckedBytes keeps a large log from delaying the daemon's start. In a
// larger file, damage is reported by the query that meets it.
const maxCheckedBytes = 8 << 20

func check(ctx context.Context, db *sql.DB) error {
	var size int64
	err := db.QueryRowContext(ctx, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").Scan(&size)
	if err != nil || size > maxCheckedBytes {
		return err
	}
	var verdict string
	if err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return fmt.Errorf("%w: %q", ErrDamaged, verdict)
	}
	return nil
}

func apply(ctx context.Context, db *sql.DB, number int, statements string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, statements); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d", number)); err != nil {
		return err
	}
	return tx.Commit()
}
