package hostremote

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/safegit"
)

func repository(t *testing.T) (remote Remote, sh func(script string) string) {
	folder := t.TempDir()
	sh = func(script string) string {
		t.Helper()
		command := exec.Command("sh", "-ec", script)
		command.Dir, command.Env = folder, []string{"PATH=" + os.Getenv("PATH"), "GIT_AUTHOR_NAME=T", "GIT_COMMITTER_NAME=T", "EMAIL=t@example.com"}
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatal(err, string(output))
		}
		return strings.TrimSpace(string(output))
	}
	sh("git init -q -b main; git commit -q --allow-empty -m first")
	return Remote{Repository: safegit.Repository(folder), Sandbox: "a.b", ID: "id", Home: t.TempDir()}, sh
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCheckRefuses(t *testing.T) {
	for _, c := range []struct{ script, folder, want string }{
		{"rm -rf .git", ".", "cannot clone"},
		{"mkdir sub", "sub", "not the top"},
		{"git worktree add -q linked", "linked", "linked worktree"},
		{"mv .git/config other; ln -s ../other .git/config", ".", "not a plain file"},
		{"git remote add sandbox-a.b https://example.com/x", ".", "already has a remote"},
		{"git config remote.sandbox-a.b.sbxHome /", ".", "already has a remote"},
	} {
		remote, sh := repository(t)
		sh(c.script)
		remote.Repository = safegit.Repository(filepath.Join(string(remote.Repository), c.folder))
		if err := remote.Add(t.Context(), "sbx"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.script, err, c.want)
		}
	}
}

func TestDropLeavesTheKeptRefsAndOthersRemotes(t *testing.T) {
	remote, sh := repository(t)
	before := sh("cat .git/config")
	earlier := remote
	earlier.ID = "earlier"
	must(t, earlier.Add(t.Context(), "old"))
	must(t, remote.Add(t.Context(), "sbx"))
	must(t, earlier.Drop(t.Context()))
	if got := sh("git config remote.sandbox-a.b.uploadpack; git config --get-all remote.sandbox-a.b.fetch | grep -c ."); got != "sbx git-upload-pack id\n2" {
		t.Errorf("the remote has %q", got)
	}
	sh("git update-ref refs/remotes/sandbox-a.b/main HEAD; git update-ref refs/sandboxes/a.b/main HEAD")
	sh(`git config branch.main.remote sandbox-a.b; git config branch.main.merge refs/heads/main
printf '#!/bin/sh\necho a hook ran >> .git/config\n' | sed "s|.git|$PWD/&|" > .git/hooks/reference-transaction; chmod +x .git/hooks/*`)
	must(t, remote.Drop(t.Context()))
	if after := sh("cat .git/config; rm .git/hooks/*"); after != before {
		t.Errorf("the configuration is now:\n%s", after)
	}
	for _, want := range []string{"refs/sandboxes/a.b@1/", "refs/sandboxes/a.b@2/"} {
		if moved, err := remote.SetAside(t.Context()); err != nil || moved != want {
			t.Errorf("moved to %q, %v", moved, err)
		}
		sh("git update-ref refs/sandboxes/a.b/x/y HEAD")
	}
	if got := sh("git for-each-ref --format='%(refname:short)' | xargs"); got != "main sandboxes/a.b/x/y sandboxes/a.b@1/main sandboxes/a.b@2/x/y" {
		t.Errorf("the refs are %s", got)
	}
}

func TestLacksCountsOnlyRefsThatOutliveTheRemote(t *testing.T) {
	remote, sh := repository(t)
	ids := strings.Fields(sh(`for ref in refs/sandboxes/a.b/main refs/remotes/sandbox-a.b/x ""; do
id=$(git commit-tree -p HEAD -m "on $ref" HEAD^{tree}); echo $id; [ -z "$ref" ] || git update-ref $ref $id; done; git rev-parse HEAD`))
	missing := strings.Repeat("1", 40)
	got, err := remote.Lacks(t.Context(), append(ids, missing))
	if want := map[string]bool{ids[1]: true, ids[2]: true, missing: true}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
