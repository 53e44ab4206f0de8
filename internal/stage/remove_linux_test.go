package stage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestRemovalOfFoldersDeeperThanThereAreDescriptors(t *testing.T) {
	const descriptors = 64
	outside, top := t.TempDir(), filepath.Join(t.TempDir(), "top")
	kept := filepath.Join(outside, "kept")
	err := os.WriteFile(kept, nil, 0o600)
	for _, branch := range []string{"a/", "b/"} {
		deepest := filepath.Join(top, strings.Repeat(branch, 3*descriptors))
		err = errors.Join(err, os.MkdirAll(deepest+"/empty", 0o700), os.WriteFile(deepest+"/file", nil, 0o600), os.Symlink(outside, deepest+"/link"))
	}
	var limit syscall.Rlimit
	if err = errors.Join(err, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)); err != nil {
		t.Fatal(err)
	}
	err = errors.Join(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptors, Max: limit.Max}),
		removeTree(top), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	if _, gone := os.Lstat(top); err != nil || !errors.Is(gone, fs.ErrNotExist) {
		t.Errorf("the folder is left: %.300v", err)
	}
	if _, err := os.Stat(kept); err != nil {
		t.Errorf("a link was followed: %v", err)
	}
}
