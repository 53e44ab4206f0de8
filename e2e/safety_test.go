package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

const (
	safetyProject = `
git init -q; mkdir -p .git/hooks app/api keys node_modules conf ../docs ../extra
echo secret | tee .env app/api/.env keys/id token >/dev/null
echo host > node_modules/host; echo fixed | tee conf/app.yml ../docs/guide ../one.txt >/dev/null
printf '\357\273\277.env\r\nkeys/\r\nabsent\r\n' > .sbxignore`
	safetyListing = "find . -path ./.git -prune -o -print | sort"
	// safetySecrets prints all that can be read of the hidden files.
	safetySecrets = "sudo cat .env app/api/.env token keys/id later 2>/dev/null || true"
)

func TestHostStaysSafeFromTheWorkspace(t *testing.T) {
	t.Parallel()
	for uid, transport := range map[int]string{0: "socket", 1234: "relay"} {
		t.Run(fmt.Sprint("uid ", uid), func(t *testing.T) {
			t.Parallel()
			needTemplate(t, "shell")
			u := newBareUser(t, uid)
			u.must("settings", "set", "sandbox.transport", transport)
			u.onHost(safetyProject)
			before := u.onHost(safetyListing)
			u.refused([]string{"create", "shell", ".", "--private", "target"}, "target is missing", "mkdir -p")
			created := u.run("create", "shell", ".", "conf/app.yml:ro", "../docs:ro", "../extra:/mnt/extra", "../one.txt:/mnt/one.txt:ro",
				"--name", "box", "--hide", "token", "--hide", "later", "--private", "node_modules")
			if created.code != 0 {
				t.Fatal(created)
			}
			contains(t, created.stderr, "hidden from the sandbox: .env, app/api/.env, keys, token", "later does not exist")
			safetyWhileRunning(t, u)
			equal(t, "the project's files", u.onHost(safetyListing), before)
			safetyAcrossStarts(t, u)
		})
	}
}

func safetyWhileRunning(t *testing.T, u *user) {
	equal(t, "secrets inside", u.sh("box", safetySecrets), "")
	equal(t, "what root may do", u.sh("box", `
for attempt in 'echo x > .env' 'rm .env' 'touch keys/x' 'mv keys k' 'mv app b' 'mv app/api app/b' 'mv .git g' 'mv .git/hooks .git/h' \
	'touch .git/hooks/pre-commit' 'echo x > conf/app.yml' 'mv conf c' 'touch ../docs/x' 'echo x > /mnt/one.txt'; do
	if sudo sh -c "$attempt" 2>/dev/null; then echo "$attempt"; fi
done`), "")
	equal(t, "what the agent may do", u.sh("box", `
cat conf/app.yml ../docs/guide /mnt/one.txt; ls -A node_modules; echo own > node_modules/own; touch /mnt/extra/new app/api/new; rm app/api/new
git add conf; git -c user.name=a -c user.email=a@example.com commit -qm first`), "fixed\nfixed\nfixed")
	equal(t, "on the host", u.onHost("cat .env; git log --format=%s; ls ../extra"), "secret\nfirst\nnew")
	equal(t, "a commit's owner", owner(t, filepath.Join(u.work, ".git/index")), owner(t, u.work))

	agent := func(script string) string { return u.run("run", "--name", "box", "--", "-c", script).stderr }
	contains(t, agent("git config core.pager cat; : > .sbxignore; exit 3"), "these files changed", "\n  .sbxignore\n  .git/config\n")
	u.onHost("echo conf/other > .sbxignore; touch conf/other")
	contains(t, agent(": > .sbxignore; rm conf/other"), "can read "+u.work+"/conf/other: .sbxignore counts only at creation")
	equal(t, "named twice", strings.Contains(agent("true"), "these files changed"), false)
	u.refused([]string{"run", "--name", "box", "--hide", "app"}, "+ --hide: "+u.work+"/app")

	u.onHost("echo secret > saved; mv saved token")
	contains(t, u.run("exec", "box", "true").stderr, "token was made or replaced", "sbx stop box")
}

func safetyAcrossStarts(t *testing.T, u *user) {
	u.sh("box", "echo kept > ~/note; touch .envrc")
	contains(t, u.run("stop", "box").stderr, "these files changed", "\n  .envrc\n")
	u.onHost("rm -r app keys node_modules; echo secret > later")
	before := u.onHost(safetyListing)
	u.refused([]string{"start", "box"}, "node_modules is missing", "mkdir -p")
	equal(t, "after a refused start", u.onHost(safetyListing), before)

	u.onHost("mkdir node_modules; mv .git ../moved; ln -s ../moved .git")
	u.refused([]string{"start", "box"}, ".git cannot be mounted", "link")
	u.onHost("rm .git; mv ../moved .git")

	before = u.onHost(safetyListing)
	u.must("cp", "box:/home/agent/note", u.home)
	equal(t, "after a copy from a new container", u.statusOf("box"), "stopped")
	equal(t, "with other paths to hide", u.sh("box", safetySecrets+"; cat ~/note node_modules/own"), "kept\nown")
	u.must("recreate", "box", "--force")
	equal(t, "in a new container", u.sh("box", safetySecrets+"; cat node_modules/own"), "own")
	id := u.sandboxes()[0].ID
	u.must("rm", "-f", "box")
	equal(t, "in the end", u.onHost(safetyListing), before)
	u.nothingLeft(id)
}

func TestCloneSourceIsMasked(t *testing.T) {
	u := newUser(t)
	u.onHost(safetyProject + "\necho secret > old; git add conf old; git -c user.name=a -c user.email=a@example.com commit -qm first")
	done := u.run("run", "shell", "--clone", "--hide", "token", "--hide", "old", "--", "-c", "cd /run/sandbox/source; cat conf/app.yml old; "+safetySecrets)
	equal(t, "inside", done.stdout, "fixed\n")
	contains(t, done.stderr, "committed to git, where the agent can still read them: old\n")
}

func TestChangesAreNamedAfterReattaching(t *testing.T) {
	u := newUser(t)
	u.create("box")
	first := u.terminal(24, 200, "run", "--name", "box")
	first.send("touch .envrc \"$(printf 'a\\033[2J.code-workspace')\"; echo done-$((1+1))\r")
	first.expect("done-2")
	first.hangUp()
	u.must("daemon", "restart")

	second := u.terminal(24, 200, "run", "--name", "box")
	second.expect("resuming")
	second.send("exit\r")
	second.expect("these files changed")
	second.expect("  .envrc")
	second.expect(`a\x1b[2J.code-workspace`)
	equal(t, "exit code", second.wait(), 0)
}
