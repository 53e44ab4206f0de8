package e2e

import (
	"path/filepath"
	"testing"
)

// unruly does, as root in its own sandbox, what a broken guest could: on each of
// that sandbox's sockets it sends garbage, floods, and then stalls.
const unruly = `
import array, glob, os, random, resource, socket, time
random.seed(1)
def dial(path):
    s = socket.socket(socket.AF_UNIX)
    s.settimeout(0.05)
    s.connect(path)
    return s
sockets, held = glob.glob("/.sbx/host/*.sock"), []
assert len(sockets) == 4, sockets
for path in sockets:
    for opening in [b"", b"SSH-2.0-x\r\n", b"GET / HTTP/1.1\r\nX: ", b"CONNECT a.test:443 HTTP/1.1\r\n\r\n\x16\x03\x01"]:
        for size in [1, 1000, 4 << 20]:
            try:
                with dial(path) as s:
                    s.sendmsg([opening or b"x"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [0] * 100))])
                    s.sendall(random.randbytes(size))
            except OSError: pass
with dial("/.sbx/host/egress.sock") as s:
    s.settimeout(None)
    for n in range(300):
        s.sendall(b"GET http://denied-%d.test/ HTTP/1.1\r\nHost: x\r\n\r\n" % n)
        s.recv(65536)
resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
for path in sockets:
    for _ in range(1500):
        try: held.append(dial(path))
        except OSError: break
open("stalling", "w").close()
while not os.path.exists("enough"): time.sleep(0.05)
`

func TestUnrulySandboxHarmsOnlyItself(t *testing.T) {
	u := newUser(t).withoutRaceDetector().gauged()
	site := u.internet().https(hello, "allowed.test")
	u.must("policy", "allow", "network", "allowed.test")
	u.create("neighbour")
	neighbourWorks := func() {
		t.Helper()
		equal(t, "the neighbour's request", u.sh("neighbour", "curl -sS "+site.url("allowed.test")), "hello")
	}
	neighbourWorks()
	before := u.holdings()
	u.create("unruly")
	writeFile(t, filepath.Join(u.work, "unruly.py"), unruly)
	ended := make(chan result, 1)
	go func() { ended <- u.run("exec", "-u", "root", "unruly", "python3", "unruly.py") }()
	eventually(t, "the stall", func() bool {
		if len(ended) > 0 {
			t.Fatal(<-ended)
		}
		neighbourWorks()
		return exists(filepath.Join(u.work, "stalling"))
	})

	neighbourWorks()
	u.create("newcomer")
	u.must("rm", "-f", "newcomer")
	if now := u.holdings(); now.Descriptors > before.Descriptors+1500 || now.Heap > before.Heap+64<<20 {
		t.Errorf("the daemon grew from %s to %s", before, now)
	}
	u.must("rm", "-f", "unruly")
	<-ended
	neighbourWorks()
	u.returnsTo(before, holdings{Goroutines: 4, Descriptors: 6, Heap: 2 << 20})
}
