package memory

import (
	"bytes"
	"errors"
	"path/filepath"
	"testing"
)

func TestRewriteIsAllOrNothingAndAMoveSurvivesExport(t *testing.T) {
	ctx := t.Context()
	db, err := Open(ctx, filepath.Join(t.TempDir(), "memory.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	content := []byte("one")
	was := textOf(content).hash
	_, first := db.Put(ctx, "shop", "a", content)
	_, second := db.Put(ctx, "shop", "b", content)
	for _, refused := range []Rewrite{{To: "a"}, {From: "a", Was: "stale", To: "a"}, {From: "a", Was: "stale"}, {From: "a", Was: was, To: "b"}, {From: "a", Was: was, To: "b/c"}} {
		if _, err := db.Rewrite(ctx, "shop", refused); !errors.Is(err, ErrConflict) {
			t.Errorf("%+v: got %v", refused, err)
		}
	}
	var export bytes.Buffer
	_, moved := db.Rewrite(ctx, "shop", Rewrite{From: "a", Was: was, To: "a/d", Content: content})
	exported := db.Export(ctx, "shop", &export)
	_, imported := db.Import(ctx, "copy", &export)
	entries, err := db.Entries(ctx, "copy")
	if err := errors.Join(first, second, moved, exported, imported, err); err != nil || len(entries) != 3 || entries[2].MovedFrom != "a" || entries[2].Path != "a/d" {
		t.Fatalf("got %+v, %v", entries, err)
	}
}
