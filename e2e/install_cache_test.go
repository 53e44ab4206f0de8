package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestInstallCache(t *testing.T) {
	u := newUser(t)
	t.Cleanup(func() { u.run("rm", "--all", "--force"); u.run("prune", "--cache") })
	writeFile(t, filepath.Join(u.work, "deep", "input"), "one")
	kit := u.mixin("slow", `setup:
  install:
    - command: 'cat /proc/sys/kernel/random/uuid >>/home/agent/stamp; eval "${ALSO:-}"'
`, "files/home/stamp", "run ", "files/workspace/from-kit", "x")
	create := func(name string, flags ...string) string {
		t.Helper()
		done := u.run(append([]string{"create", "shell", ".", "--cache", "--yes", "--kit", kit, "--name", name}, flags...)...)
		if done.code != 0 {
			t.Fatal(done)
		}
		return done.stderr
	}
	entries := func() int { return strings.Count(u.must("prune", "--cache", "--dry-run", "--json"), `"install-`) }

	contains(t, create("first", "--deny-network", "example.com"), "the install is now cached")
	contains(t, create("second", "--deny-network", "example.com"), "the install cache is used")
	equal(t, "the second sandbox", u.sh("second", "cat ~/stamp; echo $SANDBOX_NAME"), u.sh("first", "cat ~/stamp; echo second"))

	contains(t, create("writer", "-e", `ALSO=echo two >"$WORKSPACE_DIR/deep/input"`), "not cached", `deep/input", which is on a mount, was written`)
	contains(t, create("reader", "-e", `ALSO=cat "$WORKSPACE_DIR/deep/input"`), "not cached", "was read")
	contains(t, create("hosts", "-e", `ALSO=echo 127.0.0.1 db >>/etc/hosts`), "not cached", "/etc/hosts")
	equal(t, "entries", entries(), 1)

	u.must("prune", "--cache")
	contains(t, u.must("prune", "--cache", "--dry-run", "--json"), "install-retired")
	u.must("rm", "--all", "--force")
	u.must("prune", "--cache")
	equal(t, "entries after pruning", entries(), 0)
}
