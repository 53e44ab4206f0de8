package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
)

func project(t testing.TB) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	for _, failure := range []error{
		err,
		os.MkdirAll(root+"/my café/src", 0o755), os.Mkdir(root+"/a:b", 0o755), os.WriteFile(root+"/file", nil, 0o600),
		os.Symlink("my café/src", root+"/link"), os.Symlink("nowhere", root+"/dangling"),
	} {
		if failure != nil {
			t.Fatal(failure)
		}
	}
	return root
}

func TestParse(t *testing.T) {
	root := project(t)
	t.Chdir(root)
	for argument, want := range map[string]string{
		"my café/": "/my café", "link": "/my café/src", "link/..": "/my café", "link/new": "/my café/src/new",
		"a:b": "/a:b", "a:b:ro": "/a:b:ro", "a:b:/x/:rw": "/a:b:/x", "link:/docs:ro": "/my café/src:/docs:ro", "file:ro": "/file:ro",
	} {
		got, err := Parse([]string{".", argument})
		if err != nil || len(got) != 2 || Format(got[1].Mount) != root+want {
			t.Errorf("%s: got %+v, %v; want %s", argument, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Chdir(project(t))
	for arguments, want := range map[string]string{
		"file:ro": "not a folder", ".,file": "not a folder", "file/x": "not a directory", "dangling": "leads nowhere",
		"link:readonly": "neither", ":ro": "empty", "": "empty", "link:/x,a:b:/x": "two workspaces", ".,.:ro": "two workspaces",
	} {
		if _, err := Parse(strings.Split(arguments, ",")); err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("%s: got %v, want %q with a hint", arguments, err, want)
		}
	}
}

func TestUndoKeepsFoldersThatHoldSomething(t *testing.T) {
	root := project(t)
	parsed, err := Parse([]string{root + "/new/deep/"})
	if err != nil {
		t.Fatal(err)
	}
	undo, err := parsed[0].Create()
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(root+"/new/work", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	undo()
	if left, _ := filepath.Glob(root + "/new/*"); len(left) != 1 || filepath.Base(left[0]) != "work" {
		t.Errorf("left %q", left)
	}
}

func FuzzParse(f *testing.F) {
	root := project(f)
	f.Add("link/../new:/target:ro")
	f.Fuzz(func(t *testing.T, argument string) {
		parsed, err := Parse([]string{root + "/" + argument})
		if err != nil {
			return
		}
		for _, path := range []string{parsed[0].Source, Target(parsed[0].Mount)} {
			if !filepath.IsAbs(path) || filepath.Clean(path) != path {
				t.Fatalf("got %+v", parsed)
			}
		}
	})
}
