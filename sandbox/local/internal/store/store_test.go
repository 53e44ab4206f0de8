package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox/local/internal/userns"
)

func TestOpenLeavesWhatItCannotUse(t *testing.T) {
	own := userns.Identity{Kind: userns.OneID, UID: os.Geteuid(), GID: os.Getegid()}
	for index, want := range map[string]string{
		`{"version": 2}`:                      "has format 2",
		`{"version": 2, "images": ["other"]}`: "has format 2",
		`{"version": 1, "ima`:                 "is damaged",
		`{"version": 1, "identity": {"kind": "subordinate", "first_uid": 100000}}`: "IDs that you no longer have",
	} {
		folder := t.TempDir()
		file := filepath.Join(folder, indexFile)
		if err := os.MkdirAll(filepath.Join(folder, layersFolder, "one"), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(index), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Open(userns.Runner{Folder: folder}, []userns.Identity{own})
		if err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("%s: got %v, want %q and a hint", index, err, want)
		}
		if after, _ := os.ReadFile(file); string(after) != index {
			t.Errorf("%s became %s", index, after)
		}
	}
}
