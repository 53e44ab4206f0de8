package shield

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/sandbox"
)

func project(t *testing.T, patterns string, files ...string) (string, []sandbox.Mount) {
	root := realPath(t.TempDir())
	err := os.WriteFile(filepath.Join(root, ".sbxignore"), []byte(patterns), 0o644)
	for _, name := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(root, name), nil, 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	return root, []sandbox.Mount{{Source: root}}
}

func TestLinksHideTheirTargets(t *testing.T) {
	root, mounts := project(t, "*.env\n", "real", "other")
	if err := errors.Join(os.Symlink("real", root+"/in.env"), os.Symlink(t.TempDir(), root+"/out.env"), os.Symlink("other", root+"/flag")); err != nil {
		t.Fatal(err)
	}
	got, err := Resolve(sandbox.Shield{Hidden: []string{"flag", "./later/", root + "/real"}}, mounts)
	if want := []string{root + "/later", root + "/other", root + "/real"}; err != nil || !slices.Equal(got.Hidden, want) {
		t.Errorf("got %q and %v, want %q", got.Hidden, err, want)
	}
}

func TestBadPathsAreRefused(t *testing.T) {
	_, mounts := project(t, "")
	for name, want := range map[string]string{
		"": "not inside", ".": "not inside", "../x": "not inside", "/elsewhere": "not inside", "*.pem": "not a pattern", "\xff": "not UTF-8",
	} {
		if _, err := Resolve(sandbox.Shield{Hidden: []string{name}}, mounts); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", name, err, want)
		}
	}
	if _, err := Resolve(sandbox.Shield{Private: []string{"x"}}, nil); !strings.Contains(fmt.Sprint(err), "no workspace") {
		t.Errorf("without a workspace: %v", err)
	}
}

func TestTooManyMatchesAreRefusedNotCutShort(t *testing.T) {
	var files []string
	for i := range maxPaths + 1 {
		files = append(files, fmt.Sprint(i, ".pem"))
	}
	_, mounts := project(t, "*.pem", files...)
	if _, err := Resolve(sandbox.Shield{}, mounts); !strings.Contains(fmt.Sprint(err), "more than 500") {
		t.Errorf("got %v", err)
	}
}
