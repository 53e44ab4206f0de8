package memory

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/database"
	"github.com/sbx/sbx/internal/hint"
)

func TestDamagedDatabaseIsNotSentToRecover(t *testing.T) {
	path := filepath.Join(t.TempDir(), "memory.db")
	if err := os.WriteFile(path, []byte(strings.Repeat("damage ", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Open(t.Context(), path)
	if !errors.Is(err, database.ErrDamaged) || hint.Of(err) != afterDamage || hint.ForCause(err) != "" {
		t.Errorf("got %v, with the next step %q", err, hint.Of(err))
	}
}
