package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/container"
)

// forker takes every free place, up to a fixed count, with children that sleep.
const forker = `
import os, time
children = 0
while children < 300:
    try:
        if os.fork() == 0: os.execlp("sleep", "sleep", "600")
        children += 1
    except BlockingIOError:
        open("full", "w").close()
        if os.path.exists("enough"): os.killpg(0, 9)
        time.sleep(0.02)
`

func TestForkBombHarmsOnlyItsOwnSandbox(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		u.create("bomb")
		u.create("neighbour")
		engine := openEngine(t)
		id := u.sandboxes()[0].ID
		limit := func() int {
			text := u.sh("bomb", "cat /sys/fs/cgroup/pids.max 2>/dev/null || cat /sys/fs/cgroup/pids/pids.max")
			number, err := strconv.Atoi(text)
			if err != nil {
				t.Fatalf("the sandbox's processes are not limited: pids.max is %q", text)
			}
			return number
		}
		equal(t, "the limit", limit(), 16384)
		// The machine is not this test's alone, so the bomb gets a smaller one.
		const small = 150
		_, err := engine.ContainerUpdate(t.Context(), engine.container(id), container.UpdateConfig{Resources: container.Resources{PidsLimit: new(int64(small))}})
		check(t, err)
		explode := func(folder string) {
			if got := limit(); got != small {
				t.Fatalf("the limit is %d", got)
			}
			u.sh("bomb", fmt.Sprintf("mkdir %s; cd %[1]s; cat >forker.py <<'END'%sEND\nsetsid python3 forker.py >log 2>&1 &", folder, forker))
			eventually(t, "the limit to be reached", func() bool { return exists(filepath.Join(u.work, folder, "full")) })
		}
		boot := func() string { return u.sh("bomb", "cut -d' ' -f22 /proc/1/stat") }
		before := boot()

		explode("first")
		// Calls that block each need a thread of the guest's.
		var commands sync.WaitGroup
		for i := range 6 {
			commands.Go(func() {
				if done := u.run("cp", "first/forker.py", fmt.Sprint("bomb:/tmp/", i)); done.code != 0 {
					t.Error(done)
				}
			})
		}
		commands.Wait()
		var refusal result
		eventually(t, "the last place to be taken", func() bool {
			refusal = u.run("exec", "bomb", "true")
			return refusal.code != 0
		})
		equal(t, "the exit code", refusal.code, 125)
		contains(t, refusal.stderr, "limit of processes", "sbx stop")
		equal(t, "the neighbour", u.sh("neighbour", "echo fine | cat"), "fine")
		equal(t, "the status", u.sandboxes()[0].Status, "running")
		writeFile(t, filepath.Join(u.work, "first", "enough"), "")
		eventually(t, "room", func() bool { return u.run("exec", "bomb", "sh", "-c", "true | true | true").code == 0 })
		equal(t, "the guest's start", boot(), before)

		explode("second")
		u.must("stop", "bomb")
		explode("third")
		u.must("rm", "-f", "bomb")
		u.nothingLeft(id)
	})
}
