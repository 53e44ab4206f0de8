package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// holdings is what testdata/gauge.go reports of a daemon. The heap is the live one.
type holdings struct {
	Goroutines, Descriptors, Heap int
	Stacks                        string
}

func (h holdings) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d KiB", h.Goroutines, h.Descriptors, h.Heap>>10)
}

// gauged returns the user with a daemon that answers holdings. None may be running yet.
func (u *user) gauged() *user {
	return u.with("XDG_SBX_TEST_GAUGE=" + filepath.Join(u.root, "gauge"))
}

func (u *user) holdings() (held holdings) {
	u.t.Helper()
	conn, err := net.Dial("unix", filepath.Join(u.root, "gauge"))
	check(u.t, err)
	defer conn.Close()
	check(u.t, json.NewDecoder(conn).Decode(&held))
	return held
}

// returnsTo waits until the daemon holds no more than before, but for some slack.
// Package net/http keeps a closed HTTP/2 connection's buffers for five minutes.
func (u *user) returnsTo(before, slack holdings) {
	u.t.Helper()
	for deadline := time.Now().Add(6 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		now := u.holdings()
		if now.Goroutines <= before.Goroutines+slack.Goroutines && now.Descriptors <= before.Descriptors+slack.Descriptors && now.Heap <= before.Heap+slack.Heap {
			u.t.Logf("the daemon went from %s to %s", before, now)
			return
		}
		if time.Now().After(deadline) {
			u.t.Fatalf("the daemon grew from %s to %s\nbefore: %s\nnow: %s", before, now, before.Stacks, now.Stacks)
		}
	}
}

// SBX_TEST_SOAK_ROUNDS lengthens this. The slack stays the same, so a longer
// soak finds a smaller leak.
func TestSoakShowsNoGrowth(t *testing.T) {
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("SBX_TEST_SOAK_ROUNDS"), "6"))
	check(t, err)
	eachTransport(t, func(t *testing.T, u *user) {
		u = u.gauged()
		site := u.internet().https(hello, "api.acme.test", "plain.test", "denied.test")
		kit := u.mixin("busy", acmeKit+shoutingKit)
		u.setSecret("acme", newKey())
		u.must("policy", "allow", "network", "plain.test")
		writeFile(t, filepath.Join(u.work, "input"), "copied")
		u.create("lasting", "--kit", kit, "--yes")
		requests := fmt.Sprintf("curl -sSk '%s/[1-5]' %s %s | grep -o hello | wc -l", site.url("api.acme.test"), site.url("plain.test"), site.url("denied.test"))
		round := func(number int) {
			name := fmt.Sprint("box", number)
			u.create(name, "--kit", kit, "--yes")
			for _, box := range []string{name, "lasting"} {
				equal(t, "answers", u.sh(box, requests), "6")
				u.must("port", "publish", box, "8000/tcp4", "9000/udp4")
				for _, p := range decode[[]port](t, u.must("port", "ls", box, "--json")) {
					if p.SandboxPort != 7000 {
						eventually(t, "a published port", p.shouts)
					}
				}
				u.must("cp", "input", box+":/tmp/input")
				u.must("cp", box+":/tmp/input", "output")
			}
			u.must("port", "unpublish", "lasting", "8000", "9000")
			u.must("stop", name)
			u.must("rm", "-f", name)
		}
		round(0)
		round(1)
		warm := u.holdings()
		for number := range rounds {
			round(2 + number)
		}
		// Pools of connections come and go. One leak for each round is more than this.
		u.returnsTo(warm, holdings{Goroutines: 4, Descriptors: 4, Heap: 256 << 10})
	})
}
