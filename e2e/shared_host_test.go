package e2e

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// newColleague returns an owner who serves the API, and someone with a key and no engine.
func newColleague(t *testing.T) (owner, u *user) {
	owner, u = newUser(t), newBareUser(t, os.Getuid())
	c := owner.serveAPI("colleague")
	t.Cleanup(func() {
		equal(t, "a daemon was started beside the shared one", exists(filepath.Join(u.state, "state.db")), false)
	})
	return owner, u.with("SBX_HOST="+c.URL, "SBX_API_KEY="+c.Key, "DOCKER_HOST=unix:///absent")
}

func (u *user) variable(name string) (value string) {
	for _, entry := range u.env {
		if rest, found := strings.CutPrefix(entry, name+"="); found {
			value = rest
		}
	}
	return value
}

func TestASharedDaemonDoesTheDaysWork(t *testing.T) {
	owner, u := newColleague(t)
	owner.setSecret("openai", "the-owners-secret")
	u.with("SBX_API_KEY=not-the-key-at-all").refused([]string{"ls"}, "refuses the key in SBX_API_KEY")
	u.refused([]string{"run", "shell"}, "cannot share a folder", "--clone or --copy")
	u.onHost("echo mine > file")
	created := u.run("create", "shell", ".", "--copy", "--name", "box", "--memory-store", "notes", "--yes", "--kit", u.mixin("shouting", shoutingKit), "--kit", u.mixin("extra", `environment: {variables: {EXTRA: mixed}}
permissions: {network: {allow: [extra.test]}}
credentials: [{service: extra, apiKey: {name: EXTRA_KEY, inject: [{domain: extra.test, scheme: bearer}]}}]
setup: {install: [{command: "echo installing"}]}`))
	contains(t, created.String(), "would get what these kits ask for", "extra.test", "Sandbox box created")
	equal(t, "a binding by a key", exists(filepath.Join(owner.state, "credentials.yaml")), false)
	piped := u.pipe("input", "exec", "-i", "box", "sh", "-c", `cat file -; echo " $EXTRA"; exit 3`)
	equal(t, "exec", piped.stdout+piped.stderr, "mine\ninput mixed\n")
	equal(t, "its code", piped.code, 3)

	s := u.terminal(24, 80, "run", "--name", "box", "--", "-c", `echo ready; read -r line; echo "$line at $(stty size)"; exit 6`)
	s.expect("ready")
	s.send(detachKeys)
	equal(t, "detaching", s.wait(), 0)
	s = u.terminal(30, 100, "run", "--name", "box")
	s.expect("ready")
	s.send("back\r")
	s.expect("back at 30 100")
	equal(t, "the agent's code", s.wait(), 6)

	u.must("cp", "file", "box:/tmp/sent")
	u.sh("box", "echo theirs >> /tmp/sent; sbx-publish /tmp/sent; curl -s http://blocked.test || :")
	u.must("cp", "box:/tmp/sent", "back")
	equal(t, "copied back", readFile(t, filepath.Join(u.work, "back")), "mine\ntheirs\n")
	u.must("artifact", "get", "box", "sent")
	equal(t, "the artifact", readFile(t, filepath.Join(u.work, "sent")), "mine\ntheirs\n")
	u.must("memory", "put", "notes", "file")
	for line, words := range map[string]string{
		"ls": u.work + " (copy)", "inspect box": "openai", "logs box": "installing", "policy log": "blocked.test", "policy approval ls": "blocked.test",
		"policy allow network --sandbox box a.test": "a.test", "policy ls": "extra.test", "policy check network --sandbox box extra.test": "extra.test",
		"memory cat notes file": "mine", "usage": "box", "audit": "key:colleague", "events --no-follow": "box", "mcp ls": "", "version --json": `"running"`,
		"__complete stop b": "box",
	} {
		contains(t, u.must(strings.Fields(line)...), words)
	}
	contains(t, u.must("kit", "add", "box", u.mixin("more", ""), "--yes"), "more")
	u.must("recreate", "box", "--yes")
	for _, command := range []string{"stop", "start"} {
		if done := u.run(command, "box"); done.code != 0 || strings.Contains(done.stderr, "Warning") {
			t.Error(done)
		}
	}

	published := u.run("port", "publish", "box", "8000", "--json")
	contains(t, published.stderr, "ports of the shared daemon's machine", "ssh -N -L")
	eventually(t, "the port to answer on the server", decode[[]port](t, published.stdout)[0].shouts)
	u.must("setup", "ssh")
	equal(t, "the key is in ssh's configuration", strings.Contains(readFile(t, filepath.Join(u.home, ".ssh/config")), u.variable("SBX_API_KEY")), false)
	forwarded := editorsForward(editorsTool(u, "ssh"), "forward", "localhost:8000")()
	_, err := io.WriteString(forwarded, "here")
	check(t, err)
	reply, err := io.ReadAll(forwarded)
	check(t, err)
	equal(t, "the answer through ssh", string(reply), "HERE")
	contains(t, editorsTool(u, "ssh", "SBX_HOST=").run("box.sbx", "true").stderr, "is on the shared daemon at")

	contains(t, u.run("rm", "-f", "box").String(), "not copied back are lost", "Sandbox box removed")
}

func TestASharedDaemonsCloneIsFetchedWithoutAKeyInTheRepository(t *testing.T) {
	_, u := newColleague(t)
	u.commitProject()
	config := readFile(t, filepath.Join(u.work, ".git/config"))
	u.must("run", "shell", "--clone", "--name", "box", "--", "-c", "echo done > feature; git add .; git commit -qm feature")
	host, key := "SBX_HOST="+u.variable("SBX_HOST"), "SBX_API_KEY="+u.variable("SBX_API_KEY")
	equal(t, "the key is in the repository", strings.Contains(readFile(t, filepath.Join(u.work, ".git/config")), u.variable("SBX_API_KEY")), false)
	equal(t, "the changes", u.must("diff", "box", "--name-status"), "A\tfeature")
	u.refused([]string{"rm", "box"}, "1 unfetched commit on main")
	elsewhere, _ := u.hostShell(key + " git fetch sandbox-box")
	contains(t, elsewhere, "is on the shared daemon at")
	equal(t, "fetched", u.onHost(host+" "+key+" git fetch -q sandbox-box; git log -1 --format='%s by %an <%ae>' sandbox-box/main"), "feature by "+zoe)

	// A commit that comes while the question is open is not lost.
	s := u.terminal(24, 120, "rm", "box")
	s.expect("Remove box?")
	u.sh("box", "git commit -q --allow-empty -m late")
	s.send("y\r")
	s.expect("holds work that exists nowhere else")
	equal(t, "rm", s.wait(), 1)
	u.onHost(host + " " + key + " git fetch -q sandbox-box")
	s = u.terminal(24, 120, "rm", "box")
	s.expect("Remove box?")
	s.send("y\r")
	equal(t, "rm", s.wait(), 0)
	equal(t, "the host's configuration", readFile(t, filepath.Join(u.work, ".git/config")), config)
}

func TestASharedDaemonTakesSnapshotsEnvironmentsAndAgents(t *testing.T) {
	_, u := newColleague(t)
	u.must("create", u.smallKit(), "--name", "box")
	u.sh("box", "echo one > file")
	u.must("snapshot", "create", "box", "saved")
	u.sh("box", "echo two > file")
	u.must("snapshot", "restore", "box", "saved", "-f")
	u.must("create", "--from", "saved", "--name", "later")
	equal(t, "restored and resumed", u.sh("box", "cat file")+u.sh("later", "cat file"), "oneone")

	writeFile(t, filepath.Join(u.work, "sbxenv.yaml"), "schemaVersion: \"1\"\nname: project\nagent: shell\nworkspace: .\n")
	u.refused([]string{"env", "create", "--force"}, "--clone or --copy")
	u.must("env", "create", "--force", "--copy")
	contains(t, u.must("env", "exec", "--", "ls"), "sbxenv.yaml")

	u.must("init", "helper")
	writeFile(t, filepath.Join(u.work, "helper", "agent.md"), "---\nname: helper\nkits: [shell, "+u.mixin("extra", "environment: {variables: {EXTRA: mixed}}")+"]\n---\nBe brief.\n")
	contains(t, u.must("apply", "helper", "--yes"), "Agent helper created")
	equal(t, "things unchanged", strings.Count(u.must("apply", "helper"), "unchanged"), 3)
	equal(t, "the answer", strings.TrimSpace(u.must("chat", "helper", "--message", `echo "$EXTRA"`)), "mixed")
	u.must("env", "rm", "--force")
}

func TestAKeysConsentBindsNoCredentialEvenDuringSetUp(t *testing.T) {
	owner, u := newColleague(t)
	key, acme := newKey(), owner.internet().https(hello, "api.acme.test")
	owner.setSecret("acme", key)
	calling := acmeKit + "\nsetup: {install: [{command: 'curl -sS " + acme.url("api.acme.test") + "'}]}"
	u.must("create", "shell", "--name", "box", "--yes", "--kit", u.mixin("acme", calling))
	equal(t, "the header at creation", acme.lastHeader("Authorization"), "")
	u.must("recreate", "box", "--yes")
	equal(t, "the header at a change", acme.lastHeader("Authorization"), "")
	equal(t, "requests", len(acme.seen()), 2)
}
