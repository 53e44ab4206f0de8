package database

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sbx/sbx/internal/hint"
)

var schema = []string{
	"CREATE TABLE a (id INTEGER PRIMARY KEY); INSERT INTO a VALUES (1)",
	"CREATE TABLE b (a REFERENCES a (id))",
}

func mustOpen(t *testing.T, path string, migrations []string) *sql.DB {
	t.Helper()
	db, err := Open(t.Context(), path, migrations)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestOddPathsPrivateFilesAndForeignKeys(t *testing.T) {
	path := filepath.Join(t.TempDir(), "é ?mode=ro#%41.db")
	_ = mustOpen(t, path, schema[:1]).Close()
	db := mustOpen(t, path, schema)
	if _, err := db.ExecContext(t.Context(), "INSERT INTO b VALUES (1)"); err != nil {
		t.Errorf("the first migration's row is gone: %v", err)
	}
	if _, err := db.ExecContext(t.Context(), "INSERT INTO b VALUES (2)"); err == nil {
		t.Error("foreign keys are off")
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if info, err := os.Stat(path + suffix); err != nil || info.Mode().Perm() != 0o600 || info.Size() == 0 {
			t.Errorf("%s: %v, %v", suffix, info, err)
		}
	}
}

func TestFailedMigrationIsUndone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	if _, err := Open(t.Context(), path, []string{schema[0], schema[1] + "; NONSENSE"}); err == nil {
		t.Fatal("no error")
	}
	mustOpen(t, path, schema)
}

func TestSimultaneousFirstOpens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			db, err := Open(t.Context(), path, schema)
			if err != nil {
				return err
			}
			return db.Close()
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestRefusedFilesAreUntouched(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	_ = mustOpen(t, path, schema).Close()
	good, _ := os.ReadFile(path)
	for name, c := range map[string]struct {
		content    []byte
		migrations []string
		want       error
	}{
		"newer":     {good, schema[:1], ErrNewer},
		"text":      {bytes.Repeat([]byte("text\n"), 100), schema, ErrDamaged},
		"one byte":  {[]byte("\n"), schema, ErrDamaged},
		"cut short": {good[:5000], schema, ErrDamaged},
		"bad pages": {append(good[:4096:4096], bytes.Repeat([]byte{0xff}, len(good)-4096)...), schema, ErrDamaged},
	} {
		path := filepath.Join(t.TempDir(), "db")
		if err := os.WriteFile(path, c.content, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Open(t.Context(), path, c.migrations)
		if after, _ := os.ReadFile(path); !errors.Is(err, c.want) || hint.Of(err) == "" || !bytes.Equal(after, c.content) {
			t.Errorf("%s: got %v; untouched: %t", name, err, bytes.Equal(after, c.content))
		}
	}
}
