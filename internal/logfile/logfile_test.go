package logfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func add(t *testing.T, path, text string) {
	t.Helper()
	old, _ := os.ReadFile(path)
	if err := os.WriteFile(path, append(old, text...), 0o600); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, r Reader) (lines string) {
	t.Helper()
	if err := r.Lines(t.Context(), func(line string) error { lines += line + " "; return nil }); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(lines)
}

func TestTailSpansRotatedFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	add(t, path+".1", "a\nb\n")
	add(t, path, "c\nhalf")
	for tail, want := range map[int]string{All: "a b c", 0: "", 2: "b c", 9: "a b c"} {
		if got := read(t, Reader{Path: path, Rotated: []string{path + ".missing", path + ".1"}, Tail: tail}); got != want {
			t.Errorf("tail %d: got %q, want %q", tail, got, want)
		}
	}
}

func TestFollowingLosesNothingAtARotation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	steps := []func(){
		func() { add(t, path, "a\nsp") },
		func() {
			add(t, path, "lit\n")
			_ = os.Rename(path, path+".1")
			add(t, path, "new\n")
		},
	}
	got := read(t, Reader{Path: path, Follow: func() bool {
		if len(steps) == 0 {
			return false
		}
		steps[0]()
		steps = steps[1:]
		return true
	}})
	if got != "a split new" {
		t.Errorf("got %q", got)
	}
}
