package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/container"
)

func TestSandboxThatStopsRespondingHoldsUpNothingElse(t *testing.T) {
	u := newUser(t)
	u.create("frozen")
	u.create("well")
	id, engine := u.sandboxes()[0].ID, openEngine(t)
	check(t, engine.ContainerKill(t.Context(), engine.container(id), "SIGSTOP"))
	var stuck sync.WaitGroup
	stuck.Go(func() { equal(t, "the stuck command's exit code", u.run("exec", "frozen", "true").code, 125) })
	equal(t, "another sandbox", u.sh("well", "echo fine"), "fine")
	equal(t, "sandboxes", len(u.sandboxes()), 2)
	u.must("rm", "-f", "frozen")
	stuck.Wait()
	u.nothingLeft(id)
}

func TestUnreadableStateIsAnErrorAndLeftoversBlockNoName(t *testing.T) {
	u := newUser(t)
	u.must("ls")
	u.must("daemon", "stop")
	database := filepath.Join(u.state, "state.db")
	backup := readFile(t, database)
	u.create("box")
	leftover, engine := u.sandboxes()[0].ID, openEngine(t)
	name := engine.container(leftover)
	defer func() { _ = engine.ContainerRemove(t.Context(), name, container.RemoveOptions{Force: true}) }()
	u.must("daemon", "stop")

	writeFile(t, database, strings.Repeat("not a database ", 1000))
	for _, command := range [][]string{{"ls"}, {"ls", "--json"}, {"prune", "-f"}} {
		if done := u.run(command...); done.code != 1 || done.stdout != "" || !strings.Contains(done.stderr, "damaged") {
			t.Error(done)
		}
	}
	writeFile(t, database, backup)
	u.create("box")
	contains(t, u.run("diagnose").stdout, leftover[:8])
	equal(t, "containers of the unknown sandbox", len(engine.containers(leftover)), 1)
	u.must("reset", "-f")
	u.nothingLeft(leftover)
}

func TestSandboxesSurviveAnUpgrade(t *testing.T) {
	u := newUser(t)
	site, key := u.internet().https(hello, "api.acme.test", "own.test"), newKey()
	u.must("daemon", "stop")
	old := u.with()
	old.binary = filepath.Join(u.root, "old-sbx")
	if output, err := exec.Command("cp", u.binary, old.binary).CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	old.create("box", "--kit", u.mixin("acme", acmeKit), "--yes", "-e", "ACME_KEY="+key)
	old.must("policy", "allow", "network", "own.test", "--sandbox", "box")
	old.sh("box", "echo kept > ~/file")
	check(t, os.Remove(old.binary))
	check(t, os.RemoveAll(filepath.Join(u.state, "cache"))) // with the guest that the container mounts

	for _, step := range [][]string{{"daemon", "restart"}, {"stop", "box"}} {
		u.must(step...)
		equal(t, fmt.Sprint("after ", step), u.sh("box", "cat ~/file; curl -sS "+site.url("own.test")+" "+site.url("api.acme.test")), "kept\nhellohello")
		equal(t, "the secret", site.lastHeader("Authorization"), "Bearer "+key)
	}
}

func TestIdleSandboxStopsButNeverUnderAClient(t *testing.T) {
	u := newUser(t)
	u.create("box")
	u.create("witness")
	long := u.command("exec", "box", "sh", "-c", "touch began; until [ -e end ]; do sleep 0.1; done")
	check(t, long.Start())
	eventually(t, "the long command", func() bool { return exists(filepath.Join(u.work, "began")) })
	u.sh("box", "true")
	u.must("settings", "set", "sandbox.idleStop", "1s")
	idle := func(name string) func() bool {
		return func() bool {
			return strings.Contains(u.must("events", "--no-follow"), "sandbox "+name+" stopped (idle for 1s)")
		}
	}
	eventually(t, "the unused sandbox to stop", idle("witness"))

	// Whichever comes first, the two take turns, and the next command runs.
	var stopping sync.WaitGroup
	u.sh("witness", "true")
	stopping.Go(func() { equal(t, "stop", u.run("stop", "witness").code, 0) })
	equal(t, "start", u.run("start", "witness").code, 0)
	stopping.Wait()
	equal(t, "after a stop and a start at once", u.sh("witness", "echo up"), "up")

	equal(t, "the sandbox in use has stopped", idle("box")(), false)
	writeFile(t, filepath.Join(u.work, "end"), "")
	check(t, long.Wait())
	eventually(t, "the other to stop", idle("box"))
	equal(t, "the next command", u.sh("box", "echo back"), "back")
}
