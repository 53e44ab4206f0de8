package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

// shoutingKit answers in capitals on TCP port 8000 and UDP port 9000, on the sandbox's loopback only.
const shoutingKit = `
ports: [{container: 7000}]
setup:
  startup:
    - background: true
      command:
        - python3
        - -c
        - |
          import select, socket
          tcp = socket.create_server(("127.0.0.1", 8000))
          udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(("127.0.0.1", 9000))
          while True:
              if udp in select.select([tcp, udp], [], [])[0]:
                  data, peer = udp.recvfrom(99); udp.sendto(data.upper(), peer)
              else:
                  with tcp.accept()[0] as client: client.sendall(client.recv(99).upper())
`

func (p port) shouts() bool {
	conn, err := net.Dial(p.Protocol, p.address())
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("ping"))
	reply := make([]byte, 99)
	n, _ := conn.Read(reply)
	return string(reply[:n]) == "PING"
}

func TestUsersPublishAndUnpublishPorts(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		// An address of its own keeps the other tests from taking the port while it is free.
		host := map[bool]string{false: "127.0.0.61", true: "127.0.0.62"}[strings.HasSuffix(t.Name(), "relay")]
		holder, err := net.Listen("tcp4", host+":0")
		check(t, err)
		fixed := port{host, holder.Addr().(*net.TCPAddr).Port, 8000, "tcp4"}
		spec := fixed.address() + ":8000"
		listed := func() []port { return decode[[]port](t, u.must("port", "ls", "box", "--json")) }
		create := []string{"create", "shell", ".", "--name", "box", "--kit", u.mixin("shouting", shoutingKit), "-p", spec, "--publish", "9000/udp4"}

		u.refused(create, fixed.address(), "already in use")
		equal(t, "sandboxes after the refusal", len(u.sandboxes()), 0)
		check(t, holder.Close())
		u.must(create...)
		if probe, err := net.Listen("tcp6", "[::1]:0"); err == nil {
			check(t, probe.Close())
			equal(t, "the IPv6 address", decode[[]port](t, u.must("ports", "box", "-p", "[::1]::8000", "--json"))[0].HostIP, "::1")
		}
		allShout := func(when string) {
			ports := listed()
			equal(t, "the fixed port "+when, slices.Contains(ports, fixed), true)
			for _, p := range ports {
				if p.SandboxPort != 7000 {
					eventually(t, fmt.Sprint(p, " ", when), p.shouts)
				}
			}
		}
		allShout("at first")
		before := len(listed())
		equal(t, "publishing it again", u.must("port", "publish", "box", spec), "Published "+fixed.address()+"->8000/tcp4")
		u.refused([]string{"port", "publish", "box", "5000", fixed.address() + ":8001"}, "port 8000 of sandbox box")
		u.refused([]string{"port", "unpublish", "box", "7000", "5000"}, "does not publish 5000")
		equal(t, "ports after the refusals", len(listed()), before)
		contains(t, u.run("run", "--name", "box", "-d", "-p", "5000").stderr, "-p is ignored", "sbx port publish box 5000")

		// A port that is taken meanwhile holds up neither the start nor the other ports.
		u.must("stop", "box")
		contains(t, u.must("ports", "box", "--unpublish", "7000", "--json"), `"action": "unpublished"`)
		holder, err = net.Listen("tcp4", fixed.address())
		check(t, err)
		u.must("daemon", "restart")
		started := u.run("port", "publish", "box", "9000/udp4")
		equal(t, "the exit code of the start", started.code, 0)
		contains(t, started.stderr, fixed.address(), "already in use")
		check(t, holder.Close())
		allShout("after a restart")
		equal(t, "ports without the kit's", len(listed()), before-1)

		u.must("port", "unpublish", "box", "8000")
		equal(t, "it answers once unpublished", fixed.shouts(), false)
		equal(t, "ports left", len(listed()), 1)
	})
}
