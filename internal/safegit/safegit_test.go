package safegit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// configured makes a repository in which every setting that names a program names one that leaves a mark.
func configured(t *testing.T) (folder, mark string) {
	t.Helper()
	folder, mark = t.TempDir(), filepath.Join(t.TempDir(), "ran")
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(t.TempDir(), "config"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	setUp := exec.Command("sh", "-ec", `
git config --global user.name Global; git config --global user.email global@example.com
git init -q -b main; git commit -q --allow-empty -m first
printf '#!/bin/sh\ntouch "%s"\n' "$0" > program; chmod +x program
cp program .git/hooks/reference-transaction
for key in core.fsmonitor core.pager core.sshCommand core.askPass core.alternateRefsCommand gpg.program remote.origin.uploadpack; do git config $key "$PWD/program"; done
git config remote.origin.url "$PWD"; git config remote.origin.promisor true
git config --global commit.gpgSign true; git config user.name "Zoë O'Local"`, mark)
	setUp.Dir = folder
	if output, err := setUp.CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	return folder, mark
}

func TestNothingThatTheRepositoryNamesIsRun(t *testing.T) {
	folder, mark := configured(t)
	missing := strings.Repeat("1", 40)
	for _, args := range [][]string{{"update-ref", "refs/heads/other", "HEAD"}, {"cat-file", "-e", missing}} {
		_, _ = Repository(folder).Git(t.Context(), "", args[0], args[1:]...)
		if _, err := os.Stat(mark); err == nil {
			t.Fatalf("git %q ran the repository's program", args)
		}
		plain := exec.Command("git", "-C", folder, args[0], strings.Replace(args[1], "other", "third", 1), args[2])
		plain.Env = append(os.Environ(), "GIT_NO_LAZY_FETCH=0")
		_ = plain.Run()
		if os.Remove(mark) != nil {
			t.Errorf("plain git %q runs nothing either, so the case proves nothing", args)
		}
	}
	if other, err := Repository(folder).Git(t.Context(), "", "rev-parse", "other"); err != nil || other != Head(t.Context(), folder) {
		t.Errorf("the ref is %q, %v", other, err)
	}
}

func TestCommandsThatReadTheWorkTreeAreRefused(t *testing.T) {
	folder, _ := configured(t)
	for _, name := range []string{"status", "diff", "commit", "fetch"} {
		if _, err := Repository(folder).Git(t.Context(), "", name); err == nil || !strings.Contains(err.Error(), "could run programs") {
			t.Errorf("git %s: %v", name, err)
		}
	}
}

func TestIdentityIsTheOneGitWouldUseThere(t *testing.T) {
	folder, _ := configured(t)
	t.Setenv("GIT_DIR", "/nowhere") // as in a hook
	expect := func(folder, want string) {
		t.Helper()
		if name, email := Identity(t.Context(), folder); name != want || email != "global@example.com" {
			t.Errorf("in %q: got %s <%s>, want %s", folder, name, email, want)
		}
	}
	expect(folder, "Zoë O'Local")
	expect("", "Global")
	if err := os.WriteFile(filepath.Join(folder, ".git/config"), []byte("[broken"), 0o644); err != nil {
		t.Fatal(err)
	}
	expect(folder, "Global")
}
