package lockfile_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/envfile/lockfile"
	"github.com/sbx/sbx/internal/hint"
)

func digest(digit string) string { return "sha256:" + strings.Repeat(digit, 64) }
func commit(digit string) string { return strings.Repeat(digit, 40) }

func sample(project string) *lockfile.Lock {
	return &lockfile.Lock{
		Kits: []lockfile.Kit{
			{Source: "example.test/kit:1", Pinned: "example.test/kit@" + digest("a"), Digest: digest("b")},
			{Source: project + "/kits/tool", Digest: digest("c")},
			{Source: "git+file://" + project + "/repo#dir=a&ref=v1", Pinned: "git+file://" + project + "/repo#ref=" + commit("d") + "&dir=a", Digest: digest("d")},
			{Source: "git+https://me:SECRET@example.test/kits", Pinned: "git+https://example.test/kits#ref=" + commit("e"), Digest: digest("e")},
			{Source: "claude", Digest: digest("f")},
		},
		Images: []lockfile.Image{{Reference: "mine:1", ID: digest("1")}, {Reference: "debian:12", Digest: digest("2"), ID: digest("3")}},
		Repositories: []lockfile.Repository{
			{URL: "git@example.test:a", Ref: "main", Commit: commit("4")}, {URL: "git@example.test:a", Commit: commit("5")},
			{URL: project, Commit: commit("6")}, {URL: "file://" + project + "/../lib", Commit: commit("7")},
		},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPathFor(t *testing.T) {
	for file, want := range map[string]string{"a/sbxenv.yaml": "a/sbxenv.lock", ".sbxenv.yaml": ".sbxenv.lock", "team.yml": "team.lock", "x.lock": "x.lock.lock"} {
		if got := lockfile.PathFor(file); got != want {
			t.Errorf("%s: got %s", file, got)
		}
	}
}

func TestLockMovesWithItsProject(t *testing.T) {
	here, there := t.TempDir(), filepath.Join(t.TempDir(), "my project")
	must(t, lockfile.Write(here+"/sbxenv.lock", sample(here)))
	data, _ := os.ReadFile(here + "/sbxenv.lock")
	for text, want := range map[string]bool{here: false, "SECRET": false, `"./kits/tool"`: true, `"file://../lib"`: true, `"git+file://./repo#dir=a&ref=v1"`: true} {
		if strings.Contains(string(data), text) != want {
			t.Errorf("holding %s should be %v:\n%s", text, want, data)
		}
	}
	moved, checkedOut := there+"/sbxenv.lock", "\ufeff"+strings.ReplaceAll(string(data), "\n", "\r\n")
	must(t, os.Mkdir(there, 0o700))
	must(t, os.WriteFile(moved, []byte(checkedOut), 0o600))
	lock, err := lockfile.Read(moved)
	must(t, err)
	want := sample(there)
	if lines := lockfile.Drift(lock, want); len(lines) > 0 {
		t.Errorf("drift: %q", lines)
	}
	for _, kit := range want.Kits {
		if pin, _ := lock.Kit(kit.Source); pin.Digest != kit.Digest {
			t.Errorf("%s: got %+v", kit.Source, pin)
		}
	}
	for _, repository := range want.Repositories {
		if got := lock.Commit(repository.URL, repository.Ref); got != repository.Commit {
			t.Errorf("%+v: got %q", repository, got)
		}
	}
	if pin, _ := lock.Image("mine:1"); pin != want.Images[0] {
		t.Errorf("got %+v", pin)
	}
	slices.Reverse(want.Kits)
	want.Images = append(want.Images, want.Images...)
	must(t, lockfile.Write(moved, want))
	if data, _ := os.ReadFile(moved); string(data) != checkedOut {
		t.Error("the same pins were written again")
	}
}

func TestPinsThatPointElsewhereDoNotCount(t *testing.T) {
	const repository = "git+https://example.test/kits#"
	for _, c := range [][2]string{
		{"example.test/kit:1", "other.test/kit@" + digest("a")},
		{"example.test/kit:1", "example.test/kit:2"},
		{"example.test/kit:1", ""},
		{"example.test/kit@" + digest("b"), "example.test/kit@" + digest("a")},
		{"example.test/kits:1", repository + "ref=" + commit("a")},
		{repository + "dir=a", repository + "dir=b&ref=" + commit("a")},
		{"/kits/a", "/kits/b"},
		{"claude", "example.test/kit@" + digest("a")},
	} {
		lock := &lockfile.Lock{Kits: []lockfile.Kit{{Source: c[0], Pinned: c[1]}}}
		if _, counts := lock.Kit(c[0]); counts {
			t.Errorf("%q pins %s", c[1], c[0])
		}
	}
	lock := &lockfile.Lock{
		Images:       []lockfile.Image{{Reference: "a@" + digest("a"), Digest: digest("b")}},
		Repositories: []lockfile.Repository{{URL: "/a", Ref: commit("a"), Commit: commit("b")}},
	}
	if _, counts := lock.Image("a@" + digest("a")); counts || lock.Commit("/a", commit("a")) != "" {
		t.Error("a pin overrules an exact declaration")
	}
}

func TestRefusals(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sbxenv.lock")
	if lock, err := lockfile.Read(path); lock != nil || err != nil || lock.Commit("/a", "") != "" {
		t.Errorf("a missing lock gave %v, %v", lock, err)
	}
	pin := func(digit string) string { return `{"url": "/a", "commit": "` + commit(digit) + `"}` }
	for content, want := range map[string]string{
		"":                           "not JSON",
		"{\n\"version\": 1,,}":       "line 2",
		"{}":                         "not a lock",
		`{"kits": {}, "version": 2}`: "newer release",
		"{\n<<<<<<< HEAD\n":          "line 2: it holds an unfinished merge",
		`{"version": 1, "kits": [{"source": "a", "digest": "sha256:1"}]}`:     "kits[0].digest",
		`{"version": 1, "images": [{"reference": "a"}]}`:                      "images[0].digest",
		`{"version": 1, "repositories": [{"url": "a", "commit": "main"}]}`:    "repositories[0].commit",
		`{"version": 1, "repositories": [` + pin("a") + "," + pin("b") + "]}": "two different pins",
	} {
		must(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := lockfile.Read(path); err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("%s: want %q with a next step, got %v", content, want, err)
		}
	}
	must(t, os.Symlink(path+".target", path+".link"))
	err := lockfile.Write(path+".link", nil)
	if _, missing := os.Stat(path + ".target"); hint.Of(err) == "" || missing == nil {
		t.Errorf("writing to a link gave %v", err)
	}
}

func TestDrift(t *testing.T) {
	now := sample("/p")
	now.Kits[4].Source, now.Repositories[0].Commit = "codex", commit("9")
	want := []string{
		"kit claude is in the lock, but no longer used",
		"kit codex is not in the lock",
		"repository git@example.test:a at main changed from " + commit("4") + " to " + commit("9"),
	}
	if got := lockfile.Drift(sample("/p"), now); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
