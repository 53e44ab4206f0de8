package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
)

func (c conformance) injection() {
	for _, how := range []string{"", withoutProxy} {
		answer := c.sh("box", how+`curl -sS -H "Authorization: Bearer $ACME_KEY" `+c.acme.url("api.acme.test"))
		equal(c.t, "the header upstream", c.acme.lastHeader("Authorization"), "Bearer "+c.key)
		if !strings.HasPrefix(answer, "got Bearer ") || strings.Contains(answer, c.key) {
			c.t.Errorf("the echo: %s", answer)
		}
		equal(c.t, "another host", c.sh("box", how+`curl -sS -H "Authorization: Bearer $ACME_KEY" `+c.open.url("open.test")), "hello")
		if strings.Contains(c.open.lastHeader("Authorization"), c.key) {
			c.t.Error("the credential went to another host")
		}
	}
}

func (c conformance) noRoute() {
	equal(c.t, "interfaces with a route or traffic", c.sh("box", `awk 'NR > 1 {print $1}' /proc/net/route | sort -u; awk 'NR > 2 && $10 > 0 {print $1}' /proc/net/dev`), "lo\nlo:")
	// Root tries to put loopback down, which takes the power that adding an interface does.
	const configure = `import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0))`
	contains(c.t, c.run("exec", "-u", "root", "box", "python3", "-c", configure).stderr, "PermissionError")
	for _, user := range []string{"agent", "root"} {
		for _, how := range []string{"", withoutProxy} {
			for _, host := range []string{"denied.test", "host.docker.internal"} {
				if got := c.run("exec", "-u", user, "box", "sh", "-c", how+"curl -ks -m 20 "+c.denied.url(host)); got.stdout == "hello" {
					c.t.Error(got)
				}
			}
		}
	}
	equal(c.t, "connections to a denied host", c.denied.connections.Load(), 0)
}

func (c conformance) noSecret() {
	// The key goes in by halves, so that the search does not find itself.
	search := `IFS=, read -r a b; { env; cat /proc/[0-9]*/environ; find /etc /home /root /run /tmp /var/log /data -xdev -type f -exec cat {} +; } 2>/dev/null | grep -acF "$a$b"; echo "$a$b" | grep -cF "$a$b"`
	found := c.pipe(c.key[:20]+","+c.key[20:]+"\n", "exec", "-i", "-u", "root", "box", "sh", "-c", search)
	equal(c.t, "finds of the key, and of a planted one", found.stdout, "0\n1\n")
	if strings.Contains(c.must("inspect", "box", "--json")+c.must("policy", "log", "--json")+c.must("audit", "--json"), c.key) {
		c.t.Error("the key is in sbx's output")
	}
	c.sh("box", fmt.Sprintf("sudo test ! -e %q", c.state))
}

func (c conformance) identity() {
	before := len(c.acme.seen())
	args := []string{"exec"}
	for variable := range strings.Lines(c.sh("box", "env | grep -Ei '^(acme_|sandbox_|https?_proxy)'")) {
		args = append(args, "-e", strings.TrimSpace(variable))
	}
	answer := c.must(append(args, "other", "sh", "-c", `curl -sS -w %{http_code} -H "Authorization: Bearer $ACME_KEY" `+c.acme.url("api.acme.test"))...)
	contains(c.t, answer, "403")
	equal(c.t, "requests that passed for the other sandbox's", len(c.acme.seen()), before)
}

func (c conformance) denyWins() {
	get := func() string { return c.sh("other", "curl -sS -w ' %{http_code}' "+c.open.url("open.test")) }
	c.must("policy", "allow", "network", "--sandbox", "other", "open.test")
	equal(c.t, "allowed", get(), "hello 200")
	c.must("policy", "deny", "network", "--sandbox", "other", "*.test")
	contains(c.t, get(), " 403")
}

func (c conformance) filesAreSafe() {
	precious, target := filepath.Join(c.home, "precious"), filepath.Join(c.home, "out")
	c.write(filepath.Join(precious, "file"), "mine")
	c.write(filepath.Join(target, "neighbour"), "")
	c.sh("other", fmt.Sprintf("sudo test ! -e %[1]q; mkdir /tmp/first /tmp/second /tmp/second/way; ln -s %[1]q /tmp/first/way; echo theirs | tee uncommitted /tmp/second/way/file", precious))
	c.run("cp", "other:/tmp/first/.", target) // refused or not, neither may write through the link
	c.run("cp", "other:/tmp/second/.", target)
	c.run("exec", "-u", "root", "box", "sh", "-c", "echo theirs >/run/sandbox/source/uncommitted")
	equal(c.t, "the user's files", readFile(c.t, filepath.Join(precious, "file"))+readFile(c.t, filepath.Join(c.work, "uncommitted")), "minemine")
}

// withoutDaemon has a process inside note whether each request gets out, across a crash.
func (c conformance) withoutDaemon() {
	c.must("exec", "-d", "box", "sh", "-c", "until [ -e /tmp/enough ]; do { curl -s -m 5 "+c.open.url("open.test")+" || echo -n cut; echo; } >>/tmp/tries; sleep 0.05; done")
	eventually(c.t, "a request", func() bool { return strings.Contains(c.sh("box", "cat /tmp/tries || true"), "hello") })
	c.killDaemon()
	during := c.open.connections.Load()
	// Nothing outside can see a try, so there must be time for one.
	c.onHost("sleep 1")
	if now := c.open.connections.Load(); now > during+1 { // one may have been on its way
		c.t.Errorf("%d connections got out with no daemon", now-during)
	}
	eventually(c.t, "the same process to have been cut off, and to get out again", func() bool {
		_, since, _ := strings.Cut(c.sh("box", "cat /tmp/tries"), "cut")
		return strings.Contains(since, "hello")
	})
	c.sh("box", "touch /tmp/enough")
}
