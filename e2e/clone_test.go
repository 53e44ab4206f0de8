package e2e

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// hostShell runs a script in the user's project, in a shell that knows nothing of sbx.
func (u *user) hostShell(script string) (string, error) {
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.SysProcAttr = u.work, &syscall.SysProcAttr{Credential: u.credential, Setsid: true}
	command.Env = slices.DeleteFunc(slices.Clone(u.env), func(entry string) bool {
		return strings.HasPrefix(entry, "SBX_") || strings.HasPrefix(entry, "DOCKER_")
	})
	output, err := command.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (u *user) onHost(script string) string {
	u.t.Helper()
	output, err := u.hostShell(script)
	if err != nil {
		u.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

// commitProject gives the user a name, and their project a first commit.
func (u *user) commitProject() {
	u.t.Helper()
	u.onHost(`git config --global user.name 'Zoë "Z" O'\''Neil'; git config --global user.email zoe@example.com
git init -q -b main; echo first > README; git add .; git commit -qm first`)
}

const zoe = `Zoë "Z" O'Neil <zoe@example.com>`

func (u *user) statusOf(name string) string {
	u.t.Helper()
	for _, box := range u.sandboxes() {
		if box.Name == name {
			return box.Status
		}
	}
	return "gone"
}

func TestCloneKeepsTheAgentsWorkApartUntilItIsFetched(t *testing.T) {
	u := newUser(t)
	u.commitProject()
	// Signing would fail, and each hook would leave a mark.
	u.onHost(`git remote add origin https://zoe:token@example.com/shop.git; echo secret > .env
git config --global commit.gpgSign true; git config --global tag.gpgSign true; git config --global gpg.program false
printf '#!/bin/sh\n[ -z "$SBX_HOME" ] || touch "$HOME/hook-ran"\n' > .git/hooks/reference-transaction; chmod +x .git/hooks/*`)
	config := readFile(t, filepath.Join(u.work, ".git/config"))
	created := u.run("create", "shell", ".", "--name", "box", "--clone", "--hide", ".env", "-p", "127.0.0.63::8000",
		"--kit", u.mixin("boots", `setup: {startup: [{command: [sh, -c, 'echo >> ~/boots']}]}`))
	contains(t, created.stderr, "a password or token in "+u.work+"/.git/config: remote.origin.url\n")
	ports := u.must("port", "ls", "box")
	contains(t, ports, "127.0.0.63")
	equal(t, "inside", u.sh("box", `pwd; ls -A | xargs; git branch --show-current; git remote get-url origin; cat /run/sandbox/source/README /run/sandbox/source/.env
sudo touch /run/sandbox/source/x 2>/dev/null || echo read-only`), u.work+"\n.git README\nmain\nhttps://example.com/shop.git\nfirst\nread-only")

	u.sh("box", `echo done > feature; git add .; git commit -qm feature; git tag v1; echo idea > README; git stash -q; printf '\033]0;title\007\n' > notes`)
	equal(t, "the host's files", u.onHost("ls; git status -s"), "README\n?? .env")
	u.must("kit", "add", "box", u.mixin("more", ""), "--yes")
	u.must("recreate", "box", "--yes")
	equal(t, "the ports of the new container", u.must("port", "ls", "box"), ports)
	equal(t, "without --clone, the same sandbox", u.must("run", "shell", ".", "--name", "box", "--", "-c", "cat feature; git config user.email"), "done\nzoe@example.com")
	boots := u.sh("box", "until [ -e ~/boots ]; do sleep 0.1; done; wc -l < ~/boots")

	u.must("stop", "box")
	u.onHost("rm .env") // which takes a new container, but no startup command
	u.refused([]string{"rm", "box"}, "1 unfetched commit on main", "1 stash", "1 uncommitted file: notes", "-f")
	equal(t, "changed files", u.must("diff", "box", "--name-status"), "A\tfeature\nA\tnotes")
	contains(t, u.must("diff", "box", "notes"), "+\x1b]0;title\a")
	s := u.terminal(24, 80, "diff", "box")
	s.expect(`+\x1b]0;title\a`)
	equal(t, "diff on a terminal", s.wait(), 0)

	u.must("daemon", "stop")
	equal(t, "fetched", u.onHost("git fetch -q sandbox-box; git log -1 --format='%s by %an <%ae>' sandbox-box/main; git tag"), "feature by "+zoe)
	u.onHost("git -c protocol.version=0 ls-remote --exit-code sandbox-box main")
	equal(t, "after all that", u.statusOf("box"), "stopped")
	pushed, _ := u.hostShell("git push sandbox-box main")
	contains(t, pushed, "git fetch host")

	equal(t, "runs of the startup command", u.sh("box", "seq 1000000 > long; until [ $(wc -l < ~/boots) != "+boots+" ]; do sleep 0.1; done; echo $(($(wc -l < ~/boots) - "+boots+"))"), "1")
	u.must("stop", "box")
	pager := u.command("diff", "box") // one that has stopped reading holds up no start
	page, err := pager.StdoutPipe()
	check(t, err)
	check(t, pager.Start())
	_, err = page.Read(make([]byte, 1))
	check(t, err)
	u.sh("box", "rm long")
	check(t, page.Close())
	_ = pager.Wait()
	equal(t, "started during a diff", u.statusOf("box"), "running")

	s = u.terminal(24, 120, "rm", "box")
	s.expect("1 stash")
	s.expect("Remove box?")
	equal(t, "fetched commits are named", strings.Contains(string(s.text()), "unfetched"), false)
	s.send("y\r")
	equal(t, "rm", s.wait(), 0)
	equal(t, "the host's configuration", readFile(t, filepath.Join(u.work, ".git/config")), config)
	equal(t, "refs", u.onHost("git for-each-ref --format='%(refname)'"), "refs/heads/main\nrefs/sandboxes/box/main")
	equal(t, "sbx ran a hook", exists(filepath.Join(u.home, "hook-ran")), false)
}

func TestRunRmAndPruneKeepUnfetchedWork(t *testing.T) {
	u := newUser(t)
	u.commitProject()
	u.must("settings", "set", "sandbox.transport", "relay")
	u.onHost("mkdir ../docs")
	u.must("run", "shell", "--clone", "--mount", "../docs:"+u.work+"/vendor/docs:ro", "--rm", "--name", "idle", "--", "-c", "touch vendor/own && rm vendor/own")
	done := u.run("run", "shell", "--clone", "--rm", "--name", "busy", "--", "-c", "git commit -q --allow-empty -m work; exit 3")
	equal(t, "exit code", done.code, 3)
	contains(t, done.stderr, "1 unfetched commit", "sbx rm busy")
	contains(t, u.run("prune", "-f").stderr, "1 unfetched commit")
	equal(t, "left", u.statusOf("idle")+" "+u.statusOf("busy")+" "+u.onHost("git remote"), "gone stopped sandbox-busy")
	forced := u.run("rm", "-f", "busy")
	contains(t, forced.stderr, "1 unfetched commit on main")
	equal(t, "after rm -f", u.statusOf("busy")+u.onHost("git remote"), "gone")
}

func TestCloneThatCannotBeMadeFails(t *testing.T) {
	u := newUser(t)
	create := []string{"run", "shell", "--clone", "--name", "box", "--", "-c", "touch ran"}
	u.refused(create, "not a git checkout")
	u.refused([]string{"create", "shell", "--clone"}, "needs a workspace")
	u.refused([]string{"run", "shell", "--branch", "auto"}, "--clone")
	u.commitProject()
	u.onHost("git worktree add -q ../linked")
	u.refused([]string{"create", "shell", "../linked", "--clone"}, "linked worktree", "main checkout")
	u.onHost(`rm -f .git/objects/$(git rev-parse HEAD:README | sed 's|..|&/|')`)
	u.refused(create, "clone "+u.work, "git fsck")
	equal(t, "sandboxes", len(u.sandboxes()), 0)
	equal(t, "remotes and files", u.onHost("git remote; ls"), "README")
}

func TestDirectWorkspaceHasADiffAnAuthorAndNoStubs(t *testing.T) {
	u := newUser(t)
	u.onHost("echo secret > .env")
	u.commitProject()
	const listing = "find . -type f -exec cksum {} + -o -print | sort"
	before := u.onHost(listing)
	u.create("box", "--hide", ".env")
	agent := u.terminal(24, 80, "run", "--name", "box", "--", "-c", "echo under way; sleep 600")
	agent.expect("under way")
	equal(t, "no change yet", u.must("diff", "box"), "")
	equal(t, "the project during a run", u.onHost(listing), before)
	check(t, agent.command.Process.Kill())
	_ = agent.command.Wait()
	equal(t, "the project after a killed run", u.onHost(listing), before)
	u.refused([]string{"run", "--name", "box", "--clone"}, "--clone", "sbx rm box")

	mark := filepath.Join(u.home, "ran-on-the-host")
	equal(t, "the author", u.sh("box", `echo a > committed; git add committed; git commit -qm c; echo b > untracked; git log -1 --format='%an <%ae>'
echo '* filter=mark' > .git/info/attributes; git config filter.mark.clean 'touch `+mark+` 2>/dev/null; cat'; echo second >> README`), zoe)
	type changed struct{ Path, Status string }
	want := []changed{{"README", "modified"}, {"committed", "added"}, {"untracked", "added"}}
	if got := decode[[]changed](t, u.must("diff", "box", "--json")); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	contains(t, u.must("diff", "box", "--stat", "--base", "HEAD"), "2 files changed")
	equal(t, "the agent's filter ran on the host", exists(mark), false)
}
