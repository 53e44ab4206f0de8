package home

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
)

func TestLocate(t *testing.T) {
	cwd := t.TempDir()
	t.Chdir(cwd)
	type env = map[string]string
	for _, c := range []struct {
		goos string
		env  env
		want Home
	}{
		{"linux", env{"HOME": "/h"}, Home{"/h/.local/state/sbx", "/h/.config/sbx/credentials.yaml"}},
		{"linux", env{"HOME": "/h", "XDG_STATE_HOME": "relative"}, Home{"/h/.local/state/sbx", "/h/.config/sbx/credentials.yaml"}},
		{"linux", env{"XDG_STATE_HOME": "/s", "XDG_CONFIG_HOME": "/c"}, Home{"/s/sbx", "/c/sbx/credentials.yaml"}},
		{"darwin", env{"HOME": "/h"}, Home{"/h/Library/Application Support/sbx", "/h/.config/sbx/credentials.yaml"}},
		{"linux", env{"SBX_HOME": "a é/", "XDG_CONFIG_HOME": "/c"}, Home{cwd + "/a é", cwd + "/a é/credentials.yaml"}},
		{"linux", env{}, Home{}},
	} {
		got, err := locate(func(name string) string { return c.env[name] }, c.goos)
		if got != c.want || (hint.Of(err) != "") != (c.want == Home{}) {
			t.Errorf("%s %v: got %v, %v", c.goos, c.env, got, err)
		}
	}
}

func TestEnsureCreatesAndTightens(t *testing.T) {
	h := Home{Folder: filepath.Join(t.TempDir(), "a", "b")}
	for range 2 {
		if err := h.Ensure(); err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(h.Folder); err != nil || info.Mode().Perm() != 0o700 {
			t.Fatalf("got %v, %v", info, err)
		}
		if err := os.Chmod(h.Folder, 0o755); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEnsureRefusesWhatIsNotItsOwn(t *testing.T) {
	user := t.TempDir()
	t.Setenv("HOME", user)
	shared := user + "/shared"
	err := errors.Join(os.Chmod(user, 0o755), os.WriteFile(user+"/file", nil, 0o600), os.Symlink(user, user+"/link"),
		os.Mkdir(shared, 0o777), os.Chmod(shared, 0o777|os.ModeSticky))
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range []string{user, user + "/file", user + "/link", shared} {
		if err := (Home{Folder: folder}).Ensure(); hint.Of(err) == "" {
			t.Errorf("%s: got %v", folder, err)
		}
	}
	if info, _ := os.Stat(user); info.Mode().Perm() != 0o755 {
		t.Error("the home directory's mode changed")
	}
	// These two are judged without Ensure, which would change them if it were wrong.
	root, _ := os.Stat("/")
	other, _ := os.Stat(t.TempDir())
	if !strings.Contains(unfit(root, 0), "root of") || !strings.Contains(unfit(other, os.Geteuid()+1), "another user") {
		t.Error("accepted / or another user's folder")
	}
}
