package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/event"
)

// housekeepingWatch runs a command that does not end, and returns what it has printed so far.
func (u *user) housekeepingWatch(args ...string) (*exec.Cmd, func() string) {
	u.t.Helper()
	output, err := os.CreateTemp(u.root, "watch")
	check(u.t, err)
	command := u.command(args...)
	command.Stdout, command.Stderr = output, output
	check(u.t, command.Start())
	u.t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		_ = output.Close()
	})
	return command, func() string { return readFile(u.t, output.Name()) }
}

func eventSummary(t *testing.T, lines string) string {
	var seen []string
	for line := range strings.Lines(lines) {
		e := decode[event.Event](t, line)
		seen = append(seen, fmt.Sprint(e.Name, " ", e.Action))
	}
	return strings.Join(seen, ", ")
}

func TestLogsEventsDiskAndPrune(t *testing.T) {
	u := newUser(t)
	_, events := u.housekeepingWatch("events", "--json", "--since", "1h")
	create := []string{"create", "shell", ".", "--name", "box", "--runtime"}
	u.refused(append(create, "no-such"), "no-such", "runc")
	u.must(append(create, "io.containerd.runc.v2", "--kit", u.mixin("talker", `
volumes: [{path: /data}]
setup:
  install: [{description: Say hello, command: 'exec >&2; echo one; printf "\033[2Jtwo"'}]
  startup:
    - {command: [sh, -c, 'until [ -e go ]; do sleep 0.1; done; rm go; echo late; exit 3'], description: Wait, background: true}
`))...)
	u.refused([]string{"run", "--name", "box", "--runtime", "runc"}, "--runtime: runc (was io.containerd.runc.v2)", "sbx rm box")
	engine := openEngine(t)
	inspected, err := engine.ContainerInspect(t.Context(), engine.container(u.sandboxes()[0].ID))
	check(t, err)
	equal(t, "runtime", inspected.HostConfig.Runtime, "io.containerd.runc.v2")

	// What is printed while the daemon is away is not lost.
	u.must("daemon", "stop")
	writeFile(t, filepath.Join(u.work, "go"), "")
	eventually(t, "the startup command", func() bool { return !exists(filepath.Join(u.work, "go")) })
	follower, followed := u.housekeepingWatch("logs", "box", "--follow")
	eventually(t, "its output", func() bool { return strings.Contains(followed(), "exit code") })
	u.sh("box", "head -c 3000000 /dev/zero | tee /data/big > /tmp/big")
	u.must("stop", "box")
	u.must("stop", "box")
	contains(t, u.must("logs", "box"), "talker install[0] | $ Say hello\ntalker install[0] | one\ntalker install[0] | \\x1b[2Jtwo\n",
		"talker startup[0] | $ Wait\ntalker startup[0] | late\ntalker startup[0] | (sbx: exit code 3)")
	contains(t, u.must("logs", "box", "-n", "1", "--json"), `"step":"setup.startup[0]","text":"(sbx: exit code 3)"`)
	u.refused([]string{"logs", "nobody"}, "'nobody' not found")

	u.create("busy")
	type total struct {
		Type              string
		Count, Active     int
		Size, Reclaimable int64
	}
	totals := decode[[]total](t, u.must("df", "--json"))
	for _, row := range totals[:2] {
		if row.Count != 2 && row.Type == "sandbox" || row.Reclaimable < 3_000_000 || row.Reclaimable > 9_000_000 {
			t.Errorf("df: %+v", row)
		}
	}
	equal(t, "templates in use", totals[2].Active, 1)

	type plan struct {
		Remove []listed `json:"would_remove"`
	}
	equal(t, "stopped for an hour", len(decode[plan](t, u.must("prune", "--dry-run", "--json", "--filter", "until=1h")).Remove), 0)
	equal(t, "stopped at all", len(decode[plan](t, u.must("prune", "--dry-run", "--json", "--filter", "since=0s")).Remove), 1)
	u.refused([]string{"prune", "--filter", "until=soon"}, `"soon" is not a time`, "168h")
	u.refused([]string{"prune"}, "Remove box?", "-f")
	equal(t, "prune", u.must("prune", "-f"), "Sandbox box removed")
	check(t, follower.Wait())
	equal(t, "what is left", u.must("ls", "-q"), "busy")
	eventually(t, "the events", func() bool { return strings.Contains(events(), "removed") })
	equal(t, "events", eventSummary(t, events()), "box created, box stopped, busy created, box removed")
	equal(t, "one sandbox's", eventSummary(t, u.must("events", "--no-follow", "--json", "--sandbox", "busy")), "busy created")
}

func TestPruneAndResetHonourUnfetchedWork(t *testing.T) {
	u := newUser(t)
	u.commitProject()
	u.create("box", "--clone")
	u.sh("box", "git commit -q --allow-empty -m work")
	u.must("stop", "box")
	kept := u.run("prune", "-f")
	contains(t, kept.stderr, "1 unfetched commit", "keeping box")
	u.refused([]string{"reset"}, "1 unfetched commit", "box (with its unfetched work)", "-f")
	equal(t, "what is left", u.must("ls", "-q"), "box")
	forced := u.run("reset", "-f")
	contains(t, forced.stderr, "1 unfetched commit")
	contains(t, forced.stdout, "sandboxes: 1")
	equal(t, "remotes and commits after the reset", u.onHost("git remote; git log --all --format=%s"), "first")
}

func TestDaemonCommandsAndAppNames(t *testing.T) {
	t.Parallel()
	u := newBareUser(t, os.Getuid())
	equal(t, "levels", u.must("daemon", "log-level"), "general: info\nproxy: info")
	u.refused([]string{"daemon", "log-level", "set", "all", "loud"}, `"loud"`, "debug")
	equal(t, "changed levels", u.must("daemon", "log-level", "set", "general", "debug"), "general: debug\nproxy: info")
	u.must("ls")
	contains(t, u.must("daemon", "logs", "-n", "1"), "level=DEBUG", "GET /v1/sandboxes")

	equal(t, "with no secrets", u.run("settings", "set", "secret.store", "file").stderr, "")
	u.setSecret("openai", newKey())
	equal(t, "the store in use", u.run("settings", "set", "secret.store", "file").stderr, "")
	contains(t, u.run("settings", "set", "secret.store", "keyring").stderr, "stay in the file store")
	u.refused([]string{"settings", "set", "sandbox.idleStop", "30"}, "30m")

	t.Cleanup(func() { u.run("--app-name", "ci", "daemon", "stop") })
	contains(t, u.must("--app-name", "ci", "secret", "ls"), "No secrets found")
	contains(t, u.must("daemon", "status", "--app-name=ci"), "running", filepath.Join(u.state, "apps", "ci"))
	u.refused([]string{"--app-name", "../up", "ls"}, "not a name for an app")
	u.must("--app-name", "ci", "reset", "-f")
	contains(t, u.must("secret", "ls"), "openai")
}
