package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/database"
	"github.com/sbx/sbx/internal/hint"
)

func sparePath(path string) string {
	return filepath.Join(filepath.Dir(path), "spare", filepath.Base(path))
}

// Spare keeps a second copy of the database, for [Restore]. It is not safe for concurrent use.
type Spare struct {
	conn   *sql.Conn
	path   string
	copied int64 // the data version that the copy has
}

// Spare must be closed before the store.
func (s *Store) Spare(ctx context.Context) (*Spare, error) {
	conn, err := s.db.Conn(ctx)
	return &Spare{conn: conn, path: sparePath(s.path), copied: -1}, err
}

// Close leaves the copy as it is.
func (s *Spare) Close() error { return s.conn.Close() }

// Refresh replaces the copy if the database has changed. A failure leaves the old one.
func (s *Spare) Refresh(ctx context.Context) error {
	var current int64
	if err := s.conn.QueryRowContext(ctx, "PRAGMA data_version").Scan(&current); err != nil || current == s.copied {
		return err
	}
	draft := s.path + ".draft"
	defer os.Remove(draft)
	if err := os.MkdirAll(filepath.Dir(draft), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(draft, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := s.conn.ExecContext(ctx, "VACUUM INTO ?", draft); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(draft, s.path); err != nil {
		return err
	}
	s.copied = current
	return nil
}

// checkPresent keeps a database that has vanished from passing for a new one,
// whose copy would replace the good one.
func checkPresent(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil //nolint:nilerr // opening it says more
	}
	if _, err := os.Stat(sparePath(path)); err != nil {
		return nil //nolint:nilerr // there never was one
	}
	return hint.With(fmt.Errorf("open the database %s: %w: it is missing or empty", path, database.ErrDamaged),
		"put its spare copy back with `sbx daemon recover`, or delete %s to start afresh", sparePath(path))
}

// Verify is [database.Verify], and counts a vanished database as damaged.
func Verify(ctx context.Context, path string) error {
	if err := checkPresent(path); err != nil {
		return err
	}
	return database.Verify(ctx, path)
}

// Restore puts the spare copy at path, where there must be no database, and says
// when it was made. The time is zero if there is no sound copy.
func Restore(ctx context.Context, path string) (made time.Time, err error) {
	spare := sparePath(path)
	switch err := database.Verify(ctx, spare); {
	case errors.Is(err, fs.ErrNotExist):
		return made, nil
	case errors.Is(err, database.ErrDamaged):
		_, err := database.SetAside(spare)
		return made, err
	case err != nil:
		return made, err
	}
	info, err := os.Stat(spare)
	if err != nil {
		return made, err
	}
	content, err := os.ReadFile(spare)
	if err != nil {
		return made, err
	}
	draft := spare + ".restoring"
	defer os.Remove(draft + ".lock")
	_ = database.Remove(draft) // only an interrupted attempt leaves one
	if err := atomicfile.Write(draft, content, 0o600); err != nil {
		return made, err
	}
	if err := forgetUnfinished(ctx, draft); err != nil {
		return made, err
	}
	return info.ModTime(), os.Rename(draft, path)
}

// forgetUnfinished keeps the daemon from undoing the creations and replacements
// that a copy caught under way: they may have succeeded since.
func forgetUnfinished(ctx context.Context, path string) error {
	db, err := database.Open(ctx, path, migrations)
	if err != nil {
		return err
	}
	if _, err = db.ExecContext(ctx, `DELETE FROM sandboxes WHERE phase = ?`, string(Creating)); err == nil {
		_, err = db.ExecContext(ctx, `UPDATE sandboxes SET definition = json_remove(definition, '$.unpruned')`)
	}
	return errors.Join(err, db.Close())
}
