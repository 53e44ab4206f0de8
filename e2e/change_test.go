package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const baseKit = `
args: {level: {default: low}}
environment: {variables: {LEVEL: "${{ kit.args.level }}"}}
volumes: [{path: /data}]
setup:
  install: [{command: 'echo base >> /opt/installed'}]
  startup: [{command: [touch, /home/agent/started]}]
`

// livedIn is a sandbox with something of every kind that could be lost.
type livedIn struct {
	*user
	id, key string
	acme    *site
}

func liveIn(u *user) livedIn {
	l := livedIn{user: u, key: newKey(), acme: u.internet().https(hello, "api.acme.test", "own-rule.test")}
	u.create("box", "--kit", u.mixin("base", baseKit, "files/workspace/seed", "seed"), "--kit", u.mixin("acme", acmeKit),
		"--kit-arg", "level=high", "--yes", "-e", "ACME_KEY="+l.key, "-e", "COLOUR=blue")
	u.must("policy", "allow", "network", "--sandbox", "box", "own-rule.test")
	u.sh("box", "echo volume > /data/file; echo package | sudo tee /usr/local/package; echo edited > seed")
	l.id = u.sandboxes()[0].ID
	return l
}

// kept checks what every change of kits must keep.
func (l livedIn) kept() {
	l.t.Helper()
	equal(l.t, "what is kept", l.sh("box", "echo $SANDBOX_ID $COLOUR; cat /data/file seed; touch /data/more; curl -sS "+l.acme.url("own-rule.test")),
		l.id+" blue\nvolume\nedited\nhello")
	l.sh("box", "curl -sS "+l.acme.url("api.acme.test"))
	equal(l.t, "the sandbox's secret", l.acme.lastHeader("Authorization"), "Bearer "+l.key)
	eventually(l.t, "one container", func() bool { return len(openEngine(l.t).containers(l.id)) == 1 })
}

// unchanged checks that the first container is still there.
func (l livedIn) unchanged() {
	l.t.Helper()
	l.kept()
	equal(l.t, "the old container", l.sh("box", "cat /opt/installed /usr/local/package; echo ${ADDED:-no} $LEVEL"), "base\npackage\nno high")
}

func TestKitAddKeepsPackagesVolumesAndRules(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		l := liveIn(u)
		tools := u.internet().https(hello, "tools.test", "api.acme.test", "own-rule.test")
		l.acme = tools
		u.must("kit", "add", "box", u.mixin("tools", `
args: {level: {required: true}}
environment: {variables: {ADDED: "${{ kit.args.level }}"}}
permissions: {network: {allow: [tools.test]}}
setup: {install: [{command: 'echo "tools $(curl -sS `+tools.url("tools.test")+`)" >> /opt/installed'}]}
agentInstructions: {content: Use the tools.}
`), "--kit-arg", "level=own", "--yes")
		u.must("stop", "box")
		u.must("kit", "add", "box", u.mixin("more", "setup: {install: [{command: 'echo more >> /opt/installed'}]}"), "--yes")
		u.must("daemon", "stop")
		l.kept()
		equal(t, "after two additions", u.sh("box", "cat /opt/installed /usr/local/package ../kits-memory/tools.md; echo; echo $ADDED $LEVEL; grep -c '## Kits' ../AGENTS.md"),
			"base\ntools hello\nmore\npackage\nUse the tools.\nown high\n1")
		u.must("rm", "-f", "box")
		u.nothingLeft(l.id)
	})
}

func TestKitAddRefusesBeforeChangingAnything(t *testing.T) {
	u := newUser(t)
	u.create("box")
	before := openEngine(t).container(u.sandboxes()[0].ID)
	for field, kit := range map[string]string{
		"setup.startup": u.mixin("a", "setup: {startup: [{command: ['true']}]}"),
		"setup.files":   u.mixin("b", "setup: {files: [{path: /tmp/x}]}"),
		"volumes":       u.mixin("c", "volumes: [{path: /data}]"),
		"files/":        u.mixin("d", "", "files/home/x", "x"),
	} {
		u.refused([]string{"kit", "add", "box", kit, "--yes"}, field, "sbx recreate")
	}
	attached := u.terminal(24, 80, "exec", "-it", "box", "sh", "-c", "echo ready; sleep 600")
	attached.expect("ready")
	u.refused([]string{"kit", "add", "box", u.mixin("e", ""), "--yes"}, "in use", "--force")
	equal(t, "the container", openEngine(t).container(u.sandboxes()[0].ID), before)
}

func TestRecreateChangesTheKitsFreely(t *testing.T) {
	u := newUser(t)
	l := liveIn(u)
	u.mixin("base", strings.Replace(baseKit, "echo base", "echo revised", 1), "files/workspace/seed", "seed", "files/workspace/fresh", "fresh")
	u.must("recreate", "box", "--yes")
	l.kept()
	equal(t, "the same kits, read again", u.sh("box", "cat /opt/installed fresh; echo; echo $LEVEL; test -e /usr/local/package || echo clean"), "revised\nfresh\nhigh\nclean")

	other := u.mixin("other", "volumes: [{path: /other}]\nsetup: {files: [{path: /other/file, content: other}]}")
	changed := u.run("recreate", "box", "--kit", filepath.Join(u.root, "kits", "acme"), "--kit", other, "--yes")
	contains(t, changed.stderr, "volume at /data")
	l.kept()
	equal(t, "another set", u.sh("box", "echo ${LEVEL:-none}; cat /other/file"), "none\nother")
	u.must("rm", "-f", "box")
	u.nothingLeft(l.id)
}

func TestFailedChangeRollsBack(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		l := liveIn(u)
		const failing = `
environment: {variables: {ADDED: "yes"}}
permissions: {network: {allow: [never.test]}}
setup: {install: [{command: 'rm -f /usr/local/package /opt/installed; echo broken; exit 3'}]}
`
		u.refused([]string{"kit", "add", "box", u.mixin("failing", failing), "--yes"}, "kit failing", "exit code 3", "broken", "rolled back")
		equal(t, "status", u.sandboxes()[0].Status, "running")
		l.unchanged()
		u.must("stop", "box")
		u.refused([]string{"recreate", "box", "--kit", u.mixin("failing", failing+"volumes: [{path: /new}]"), "--yes"}, "exit code 3", "rolled back")
		equal(t, "status", u.sandboxes()[0].Status, "stopped")
		l.unchanged()
		equal(t, "the failed kit's rule is listed", strings.Contains(u.must("policy", "ls", "box", "--json"), "never.test"), false)
		u.must("rm", "-f", "box")
		u.nothingLeft(l.id)
	})
}

func TestInterruptedChangeRollsBack(t *testing.T) {
	u := newUser(t)
	l := liveIn(u)
	slow := u.mixin("slow", `setup: {install: [{command: 'rm /usr/local/package; touch "$WORKSPACE_DIR/begun"; sleep 600'}]}`)
	for _, interrupt := range []func(*os.Process){
		func(cli *os.Process) { _ = cli.Signal(syscall.SIGINT) },
		func(*os.Process) { u.killDaemon() },
	} {
		var stderr bytes.Buffer
		command := u.command("kit", "add", "box", slow, "--yes")
		command.Stderr = &stderr
		check(t, command.Start())
		eventually(t, "the install step", func() bool { return os.Remove(filepath.Join(u.work, "begun")) == nil })
		interrupt(command.Process)
		if command.Wait() == nil {
			t.Errorf("exit code 0 after: %s", &stderr)
		}
		l.unchanged()
	}
	u.must("rm", "-f", "box")
	u.nothingLeft(l.id)
}

func TestRecreateTurnsANewCredentialsVariableIntoASecret(t *testing.T) {
	u := newUser(t)
	acme := u.internet().https(hello, "api.acme.test")
	u.create("box", "-e", "ACME_KEY=was-plain")
	u.must("recreate", "box", "--kit", u.mixin("acme", acmeKit), "--yes")
	equal(t, "inside", u.sh("box", "echo $ACME_KEY; curl -sS "+acme.url("api.acme.test")), "proxy-managed\nhello")
	equal(t, "upstream", acme.lastHeader("Authorization"), "Bearer was-plain")
}
