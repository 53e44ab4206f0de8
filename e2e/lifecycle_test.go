package e2e

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/container"
)

func TestCommonMistakesGiveACauseAndANextStep(t *testing.T) {
	u := newUser(t)
	create := []string{"create", "shell", ".", "--name", "box"}
	nowhere := filepath.Join(u.root, "no.sock")
	u.with("DOCKER_HOST=unix://"+nowhere).refused(create, "no Docker engine", nowhere, "start")
	u.refused(append(create, "--kit", "./missing"), "missing", "does not exist", "check")
	u.refused([]string{"run", "cluade"}, "cluade", "claude")
	bad := u.mixin("bad", "environmnt: {}\nsetup:\n  install:\n    - user: root\n")
	u.refused(append(create, "--kit", bad), "spec.yaml:4:1: environmnt", `"environment"`, "spec.yaml:7:7: setup.install[0].command")
	u.refused(append(create, "--template", "no-such-image", "--pull", "never"), "no-such-image", "--pull missing")
	equal(t, "sandboxes", len(u.sandboxes()), 0)
	u.create("box")
	u.refused(create, "'box' already exists", "sbx rm box", "--name")
	u.refused([]string{"stop", "nobody"}, "sandbox 'nobody' not found", "sbx ls")
	u.refused([]string{"rm", "box"}, "-f")
}

func TestNoPermissionOnTheEngineSocket(t *testing.T) {
	t.Parallel()
	uid := os.Getuid()
	if uid == 0 {
		uid = 1234 // root may open any socket
	}
	u := newBareUser(t, uid)
	socket := filepath.Join(u.root, "engine.sock")
	listener, err := net.Listen("unix", socket)
	check(t, err)
	defer listener.Close()
	check(t, os.Chmod(socket, 0))
	u.with("DOCKER_HOST=unix://"+socket).refused([]string{"run", "shell"}, "permission", socket, "group")
}

func TestRunningAgainReattachesButNeverIgnoresAKit(t *testing.T) {
	u := newUser(t)
	kit := u.mixin("team", "environment: {variables: {LEVEL: one}}")
	run := func(flags ...string) []string {
		return append(append([]string{"run", "shell"}, flags...), "--", "-c", "echo $LEVEL >> ~/runs; cat ~/runs")
	}
	equal(t, "first run", u.must(run("--kit", kit)...), "one")
	equal(t, "the same kit", u.must(run("--kit", kit)...), "one\none")
	equal(t, "no kit", u.must(run()...), "one\none\none")
	name := u.sandboxes()[0].Name

	u.refused(run("--kit", kit, "--kit", u.mixin("extra", "permissions: {network: {allow: [new.test]}}")), "extra", "new.test", "sbx rm "+name)
	u.mixin("team", "environment: {variables: {LEVEL: two}}")
	u.refused(run("--kit", kit), "team", "LEVEL", "sbx rm "+name)
	u.must("rm", "-f", name)
	equal(t, "as advised", u.must(run("--kit", kit)...), "two")

	twin := filepath.Join(u.home, "elsewhere", filepath.Base(u.work))
	check(t, os.MkdirAll(twin, 0o755))
	equal(t, "a folder of the same name", u.must("run", "shell", twin, "--", "-c", "pwd"), twin)
	equal(t, "--rm", u.run("run", "shell", "--rm", "--name", "brief", "--", "-c", "exit 3").code, 3)
	equal(t, "sandboxes", len(u.sandboxes()), 2)
}

// doomed is the start of a command line that leaves as much as it can to clear up.
func (u *user) doomed(body string, files ...string) []string {
	kit := u.mixin("doomed", acmeKit+"volumes: [{path: /data}]\n"+body, files...)
	return []string{"create", "shell", ".", "--name", "box", "--kit", kit, "--yes", "-e", "ACME_KEY=" + newKey(), "--deny-network", "own-rule.test"}
}

func (u *user) creationLeftNothing() {
	u.t.Helper()
	u.nothingLeft(strings.TrimSpace(readFile(u.t, filepath.Join(u.work, "id"))))
	contains(u.t, u.must("secret", "ls"), "No secrets found")
	if strings.Contains(u.must("policy", "ls", "--json"), "own-rule.test") || exists(filepath.Join(u.state, "credentials.yaml")) {
		u.t.Error("a rule or a binding was left behind")
	}
	u.create("box")
}

const tellID = `echo $SANDBOX_ID > "$WORKSPACE_DIR/id.tmp"; mv "$WORKSPACE_DIR/id.tmp" "$WORKSPACE_DIR/id"`

func TestFailedCreationExplainsItselfAndLeavesNothing(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		u.refused(u.doomed(`
setup:
  install:
    - command: '`+tellID+`'
    - description: Fetch the linter
      command: seq 100; curl -sSf https://linter.test/get || { printf '\033[2Jgiving up\n'; exit 7; }
`), "kit doomed", "setup.install[1]", "Fetch the linter", "exit code 7", "100\n", `\x1b[2Jgiving up`, "linter.test:443", "sbx policy allow network")
		u.creationLeftNothing()
	})
}

func TestFailedCreationPutsWorkspaceFilesBack(t *testing.T) {
	u := newUser(t)
	writeFile(t, filepath.Join(u.work, "a.txt"), "mine")
	writeFile(t, filepath.Join(u.work, "settings"), "also mine")
	u.refused(u.doomed(`setup:
  install: [{command: 'cd "$WORKSPACE_DIR"; `+tellID+`; mkdir -m 555 z'}]
  files: [{path: "`+u.work+`/settings"}, {path: "`+u.work+`/b/c/stub"}]`,
		"files/workspace/a.txt", "the kit's", "files/workspace/b/new.txt", "new", "files/workspace/z/locked.txt", "new"),
		"kit doomed", "files/workspace", "locked.txt")
	equal(t, "the replaced file", readFile(t, filepath.Join(u.work, "a.txt")), "mine")
	equal(t, "the file that setup.files replaced", readFile(t, filepath.Join(u.work, "settings")), "also mine")
	equal(t, "the added folder is left", exists(filepath.Join(u.work, "b")), false)
	u.creationLeftNothing()
}

func TestInterruptedCreationLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*user, *os.Process) (exitCode int){
		"Ctrl-C":         func(_ *user, cli *os.Process) int { _ = cli.Signal(syscall.SIGINT); return 130 },
		"CLI killed":     func(_ *user, cli *os.Process) int { _ = cli.Kill(); return -1 },
		"daemon stopped": func(u *user, _ *os.Process) int { u.must("daemon", "stop"); return 1 },
		"daemon killed":  func(u *user, _ *os.Process) int { u.killDaemon(); return 1 },
		"removed":        func(u *user, _ *os.Process) int { u.must("rm", "-f", "box"); return 1 },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			var stderr bytes.Buffer
			command := u.command(u.doomed("setup: {install: [{description: Take for ever, command: 'echo working; curl -s https://slow.test/ -o /dev/null; " + tellID + "; sleep 600'}]}")...)
			command.Stderr = &stderr
			check(t, command.Start())
			eventually(t, "the install step", func() bool { return exists(filepath.Join(u.work, "id")) })
			want := interrupt(u, command.Process)
			_ = command.Wait()
			equal(t, "exit code", command.ProcessState.ExitCode(), want)
			contains(t, stderr.String(), "doomed: Take for ever")
			if name == "Ctrl-C" {
				contains(t, stderr.String(), "setup.install[0]", "  working\n", "slow.test:443")
			} else if want != 1 || name == "daemon killed" { // nobody is left to wait for the clearing up
				id := strings.TrimSpace(readFile(t, filepath.Join(u.work, "id")))
				eventually(t, "the clearing up", func() bool {
					return len(u.sandboxes()) == 0 && !exists(filepath.Join(u.state, "sandboxes", id))
				})
			}
			u.creationLeftNothing()
		})
	}
}

func TestContainerRemovedBehindOurBack(t *testing.T) {
	u := newUser(t)
	u.create("box")
	box, e := u.sandboxes()[0], openEngine(t)
	check(t, e.ContainerRemove(t.Context(), e.container(box.ID), container.RemoveOptions{Force: true}))
	equal(t, "status", u.sandboxes()[0].Status, "missing")
	u.refused([]string{"start", "box"}, "missing", "sbx rm box")
	u.must("recreate", "box", "--yes")
	equal(t, "after recreating", u.sh("box", "echo $SANDBOX_ID"), box.ID)
	u.must("rm", "-f", "box")
	u.nothingLeft(box.ID)
}

func TestManyCommandsAtOnceShareOneDaemonAndOneStart(t *testing.T) {
	u := newUser(t)
	u.create("box", "--kit", u.mixin("counter", "setup: {startup: [{command: [sh, -c, 'echo started >> starts']}]}"))
	eventually(t, "the first start", func() bool { return exists(filepath.Join(u.work, "starts")) })
	u.must("stop", "box")
	u.must("daemon", "stop")
	contains(t, u.run("daemon", "status").stdout, "Status: stopped")
	var commands sync.WaitGroup
	for i := range 20 {
		commands.Go(func() {
			done := u.run("exec", "box", "echo", fmt.Sprint(i))
			equal(t, done.String(), done.stdout, fmt.Sprintln(i))
		})
	}
	commands.Wait()
	equal(t, "daemons started in all", strings.Count(readFile(t, filepath.Join(u.state, "daemon.log")), "daemon started"), 2)
	eventually(t, "the second start", func() bool { return len(readFile(t, filepath.Join(u.work, "starts"))) > len("started\n") })
	equal(t, "starts", readFile(t, filepath.Join(u.work, "starts")), "started\nstarted\n")
}

func TestSandboxHasItsResolverAndNamesAtEachStart(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		u.create("box")
		for range 2 {
			contains(t, u.sh("box", "cat /etc/resolv.conf"), "nameserver 127.0.0.53")
			contains(t, u.sh("box", "cat /etc/hosts"), "127.0.0.1\tgateway.docker.internal", "127.0.0.1\tbox")
			u.must("stop", "box")
		}
	})
}

func TestGuestReapsOrphansAndNobodyKeepsNetAdmin(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		u.create("box")
		orphan := u.sh("box", "(sleep 0.1 & echo $!)")
		eventually(t, "the orphan to be reaped", func() bool { return u.run("exec", "box", "test", "-e", "/proc/"+orphan).code == 1 })
		const netAdmin = 1 << 12
		equal(t, "processes that could gain NET_ADMIN", u.must("exec", "-u", "root", "box", "sh", "-c", fmt.Sprintf(
			`for c in $(awk '/^Cap/ {print $2}' /proc/[0-9]*/status 2>/dev/null); do echo $((0x$c & %d)); done | sort -u`, netAdmin)), "0")
	})
}
