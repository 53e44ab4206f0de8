package store

import (
	"os"
	"path/filepath"
	"testing"
)

func TestARestoredCopyUndoesNothingThatMayHaveSucceeded(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "state.db")
	s, err := Open(ctx, path)
	must(t, err)
	creating, replacing := record("new", Creating), record("old", Ready)
	creating.Config.Instance.Name, replacing.Unpruned, replacing.MemoryBytes = "other", true, 1<<62+1
	must(t, s.AddSandbox(ctx, creating, nil))
	must(t, s.AddSandbox(ctx, replacing, nil))
	spare, err := s.Spare(ctx)
	must(t, err)
	must(t, spare.Refresh(ctx))
	must(t, spare.Close())
	must(t, s.Close())
	must(t, os.Remove(path))

	_, err = Restore(ctx, path)
	must(t, err)
	s, err = Open(ctx, path)
	must(t, err)
	defer s.Close()
	if found, err := s.Sandboxes(ctx, Creating); err != nil || len(found) > 0 {
		t.Errorf("to be undone: %v, %v", found, err)
	}
	if found, err := s.Sandboxes(ctx, Ready); err != nil || len(found) != 1 || found[0].Unpruned || found[0].MemoryBytes != replacing.MemoryBytes {
		t.Errorf("ready: %+v, %v", found, err)
	}
}
