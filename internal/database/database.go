// Package database opens sbx's SQLite files and brings their schema up to date.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/sbx/sbx/internal/hint"
)

// Errors that [Open] wraps. In both cases the file is left as it is.
var (
	ErrNewer   = errors.New("it was written by a newer release of sbx")
	ErrDamaged = errors.New("the file is damaged")
)

// Open opens the database at path, creating it if need be, and applies the
// migrations that it lacks. Migration N is migrations[N-1]: only ever append.
// Transactions take the write lock at once, unless they are read-only.
func Open(ctx context.Context, path string, migrations []string) (*sql.DB, error) {
	db, err := open(ctx, path, migrations)
	if err != nil {
		return nil, explain(path, err)
	}
	return db, nil
}

func open(ctx context.Context, path string, migrations []string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite does not wait its turn when two openers both switch a new file to WAL.
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	options := url.Values{"_txlock": {"immediate"}, "_pragma": {"busy_timeout(10000)", "foreign_keys(1)"}}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
	if err != nil {
		return nil, err
	}
	if err := migrate(ctx, db, migrations); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// createPrivate sets the mode, which SQLite copies to its side files. It opens
// no existing file: closing one would drop this process's locks on it.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		return file.Close()
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("not a regular file")
	case info.Size() == 1:
		return ErrDamaged // SQLite takes such a file for an empty one
	case info.Mode().Perm()&0o077 != 0:
		return os.Chmod(path, 0o600)
	}
	return nil
}

// IfDamaged gives damage another next step, for a database that `sbx daemon recover`
// leaves alone. It drops SQLite's words, from which [hint.ForCause] would advise that.
func IfDamaged(err error, path, next string) error {
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	return hint.With(fmt.Errorf("open the database %s: %w", path, ErrDamaged), "%s", next)
}

func explain(path string, err error) error {
	var failure *sqlite.Error
	if errors.As(err, &failure) {
		if code := failure.Code() & 0xff; code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
			err = fmt.Errorf("%w: %w", ErrDamaged, err)
		}
	}
	err = fmt.Errorf("open the database %s: %w", path, err)
	switch {
	case errors.Is(err, ErrNewer):
		return hint.With(err, "upgrade sbx, or set SBX_HOME to another folder")
	case errors.Is(err, ErrDamaged):
		return hint.With(err, "set it aside and carry on with: sbx daemon recover")
	}
	return hint.With(err, "check that you can write to %s and that its disk has room", filepath.Dir(path))
}
