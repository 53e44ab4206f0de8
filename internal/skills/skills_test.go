package skills_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/internal/skills"
	"github.com/sbx/sbx/kit"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func paths(found ...skills.Skill) (all []string) {
	for _, skill := range found {
		for _, file := range skill.Files {
			all = append(all, skill.Name+":"+file.Path)
		}
	}
	return all
}

func TestReference(t *testing.T) {
	for written, want := range map[string]string{
		"team/skills":                     "git+https://github.com/team/skills",
		"example.com/a/b#ref=v1":          "git+https://example.com/a/b#ref=v1",
		"git@example.com:team/skills.git": "git+ssh://git@example.com/team/skills.git",
		"git+https://example.com/a":       "git+https://example.com/a",
		"/my skills":                      "git+file:///my%20skills",
		"word":                            "",
	} {
		if got, err := skills.Reference(written); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v", written, got, err)
		}
	}
}

func TestFetch(t *testing.T) {
	repository := kittest.NewRepository(t)
	must(t, os.MkdirAll(filepath.Join(repository.Dir, "skills/a"), 0o755))
	must(t, os.Symlink("../../../outside", filepath.Join(repository.Dir, "skills/a/link")))
	commit := repository.Commit(map[string]string{
		"README.md":                   "",
		"skills/a/SKILL.md":           "\ufeff---\r\nname: review\r\n---\r\n",
		"skills/a/template/SKILL.md":  "---\nname: inner\n---\n",
		"skills/plain/SKILL.md":       "---\nname: ../up\n---\n",
		"copies/of/old/ones/SKILL.md": "---\nname: review\n---\n",
	})
	reference, err := skills.Reference(repository.Dir)
	must(t, err)
	remote := kit.Remote{CacheDir: t.TempDir()}
	found, err := skills.Fetch(t.Context(), reference, remote, nil)
	must(t, err)
	if got := paths(found...); !slices.Equal(got, []string{"plain:SKILL.md", "review:SKILL.md", "review:template/SKILL.md"}) || found[0].Commit != commit {
		t.Errorf("got %q at %s", got, found[0].Commit)
	}
	found, err = skills.Fetch(t.Context(), reference+"#dir=skills/a", remote, []string{"review"})
	if got := paths(found...); err != nil || !slices.Equal(got, []string{"review:SKILL.md", "review:template/SKILL.md"}) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := skills.Fetch(t.Context(), reference, remote, []string{"typo"}); err == nil || !strings.Contains(err.Error(), `no skill "typo"`) {
		t.Errorf("got %v", err)
	}
}

func TestReadFolderTakesNothingHiddenOrOutside(t *testing.T) {
	parent := t.TempDir()
	kittest.WriteFiles(t, parent, map[string]string{"key": "secret", "a/SKILL.md": "", "a/.env": "secret", "a/.git/config": "secret", "a/é/b": ""})
	must(t, os.Symlink("../key", filepath.Join(parent, "a/link")))
	skill, leftOut, err := skills.ReadFolder(filepath.Join(parent, "a"))
	if err != nil || !slices.Equal(paths(skill), []string{"a:SKILL.md", "a:é/b"}) || !slices.Equal(leftOut, []string{".env", ".git", "link"}) {
		t.Errorf("got %q without %q, %v", paths(skill), leftOut, err)
	}
}

func TestStoreFollowsNothingThatASandboxLeft(t *testing.T) {
	outside, store := t.TempDir(), skills.Store{Folder: filepath.Join(t.TempDir(), "skills")}
	const private = "---\ndescription: private\n---\n"
	kittest.WriteFiles(t, outside, map[string]string{"SKILL.md": private})
	must(t, os.MkdirAll(filepath.Join(store.Folder, "pipe"), 0o755))
	must(t, syscall.Mkfifo(filepath.Join(store.Folder, "pipe", "SKILL.md"), 0o600))
	must(t, os.Symlink(outside, filepath.Join(store.Folder, "replaced")))
	must(t, os.Symlink(outside, filepath.Join(store.Folder, "removed")))
	if entries, err := store.List(); err != nil || !slices.Equal(entries, []skills.Entry{{Name: "pipe"}, {Name: "removed"}, {Name: "replaced"}}) {
		t.Errorf("got %v, %v", entries, err)
	}
	skill := skills.Skill{Name: "replaced", Files: []kit.File{{Path: "SKILL.md", Mode: 0o644, Content: []byte("new")}}}
	must(t, store.Put(skill))
	must(t, store.Remove("removed"))
	if exists, same := store.Compare(skill); !exists || !same {
		t.Errorf("exists %v, same %v", exists, same)
	}
	if content, err := os.ReadFile(filepath.Join(outside, "SKILL.md")); string(content) != private {
		t.Errorf("the file outside is now %q: %v", content, err)
	}
	if store.Remove("..") == nil || store.Remove("../skills.json") == nil {
		t.Error("removed a name outside the store")
	}
}
