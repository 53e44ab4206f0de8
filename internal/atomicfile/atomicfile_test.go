package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWriteGoesThroughLinks(t *testing.T) {
	root := t.TempDir()
	must(t, os.MkdirAll(root+"/dot é/config", 0o700))
	must(t, os.Symlink("dot é/config", root+"/config"))
	must(t, os.Symlink("../real", root+"/config/file"))
	for _, content := range []string{"the link dangles", "the target exists"} {
		must(t, Write(root+"/config/file", []byte(content), 0o640))
		if got, err := os.ReadFile(root + "/dot é/real"); string(got) != content {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	if _, err := os.Readlink(root + "/config/file"); err != nil {
		t.Errorf("the link was replaced: %v", err)
	}
	if info, err := os.Stat(root + "/config/file"); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestRefusedWritesLeaveNothing(t *testing.T) {
	root := t.TempDir()
	must(t, os.Mkdir(root+"/folder", 0o700))
	must(t, os.Symlink("loop", root+"/loop"))
	for _, name := range []string{"folder", "loop", "missing/file"} {
		if Write(filepath.Join(root, name), []byte("x"), 0o600) == nil {
			t.Errorf("wrote %s", name)
		}
	}
	if entries, _ := os.ReadDir(root); len(entries) != 2 {
		t.Errorf("left %v", entries)
	}
}

func TestReadTellsMissingFromEmptyAndHuge(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if data, err := Read(path); data != nil || err != nil {
		t.Errorf("missing: %v, %v", data, err)
	}
	must(t, Write(path, nil, 0o600))
	if data, err := Read(path); data == nil || err != nil {
		t.Errorf("empty: %v, %v", data, err)
	}
	must(t, os.Truncate(path, MaxSize+1))
	if _, err := Read(path); err == nil {
		t.Error("read a huge file")
	}
}

func TestWatcherSeesQuickEditsOfEqualSize(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	parses := 0
	watcher := NewWatcher(path, func(data []byte) (int, error) { parses++; return strconv.Atoi(string(data)) })
	for want := 100; want < 300; want++ {
		must(t, os.WriteFile(path, []byte(strconv.Itoa(want)), 0o600))
		for range 2 {
			if got, err := watcher.Current(); got != want {
				t.Fatalf("got %d, %v; want %d", got, err, want)
			}
		}
	}
	if parses != 200 {
		t.Errorf("parsed %d times for 200 edits", parses)
	}
	must(t, os.Remove(path))
	if _, err := watcher.Current(); !errors.Is(err, strconv.ErrSyntax) {
		t.Errorf("after removal: %v", err)
	}
}
