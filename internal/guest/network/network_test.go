//go:build linux

package network

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/protocol"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inEmptyNetwork reports whether this is the copy of the test that runs in a
// network namespace of its own. Otherwise it runs that copy.
func inEmptyNetwork(t *testing.T) bool {
	const variable = "SBX_TEST_OUTER_NETWORK"
	current, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	if outer := os.Getenv(variable); outer != "" && outer != current {
		return true
	}
	command := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	command.Env = append(os.Environ(), variable+"="+current)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Getuid() != 0 {
		command.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	}
	output, err := command.CombinedOutput()
	if command.Process == nil && os.Getenv("CI") != "true" {
		t.Skipf("cannot make a network namespace: %v", err)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// standInProxy greets with what it was asked, right behind its response, and
// echoes once its input ends.
func standInProxy(conn duplex.Socket) {
	defer conn.Close()
	reader := bufio.NewReader(conn)
	request, err := http.ReadRequest(reader)
	if err != nil || strings.HasPrefix(request.Host, "denied.") {
		fmt.Fprint(conn, "HTTP/1.1 403 Forbidden\r\n\r\n")
		return
	}
	fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%s %s captured=%s ", request.Method, request.Host, request.Header.Get(protocol.CapturedHeader))
	rest, _ := io.ReadAll(reader)
	_, _ = conn.Write(rest)
}

func resolverAt(network, server string) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial(network, server+":53")
	}}
}

func converse(address, request string) (string, error) {
	dialer := net.Dialer{Resolver: resolverAt("udp", protocol.DNSAddress)}
	conn, err := dialer.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	_, err = io.WriteString(conn, request)
	err = errors.Join(err, conn.(*net.TCPConn).CloseWrite())
	answer, readErr := io.ReadAll(conn)
	return string(answer), errors.Join(err, readErr)
}

func TestCapture(t *testing.T) {
	if !inEmptyNetwork(t) {
		return
	}
	must(t, InstallCapture())
	must(t, InstallCapture()) // A network may outlive its container.
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go Accept(proxy, standInProxy)
	var down atomic.Bool
	gateway := &Gateway{Hostname: "Box", Capture: true, Dial: func() (duplex.Conn, error) {
		if down.Load() {
			return nil, syscall.ECONNREFUSED
		}
		return net.DialTCP("tcp", nil, proxy.Addr().(*net.TCPAddr))
	}}
	must(t, errors.Join(gateway.ServeProxy(), gateway.ServeNames()))

	const viaProxy, connect = protocol.GatewayHost + ".:3128", "CONNECT a.example.test:443 HTTP/1.1\r\n\r\n"
	for _, test := range []struct{ address, request, want string }{
		{"DB.example.test.:5432", "query", "CONNECT db.example.test:5432 captured=1 query"},
		{"192.0.2.7:22", "", "CONNECT 192.0.2.7:22 captured=1 "},
		{viaProxy, connect + "early", "HTTP/1.1 200 OK\r\n\r\nCONNECT a.example.test:443 captured= early"},
	} {
		if got, err := converse(test.address, test.request); got != test.want || err != nil {
			t.Errorf("%s: %q, %v", test.address, got, err)
		}
	}
	for _, resolver := range []*net.Resolver{resolverAt("tcp", protocol.DNSAddress), resolverAt("udp", "192.0.2.53")} {
		if got, err := resolver.LookupHost(t.Context(), "box."); err != nil || fmt.Sprint(got) != "[127.0.0.1]" {
			t.Errorf("the host name is %v, %v", got, err)
		}
	}
	for network, address := range map[string]string{"udp": "192.0.2.7:443", "ip4:icmp": "192.0.2.7"} {
		conn, err := net.Dial(network, address)
		must(t, err)
		if _, err := conn.Write(make([]byte, 8)); !errors.Is(err, syscall.EPERM) {
			t.Errorf("%s gave %v", network, err)
		}
	}

	expectReset := func(address string) {
		if got, err := converse(address, ""); got != "" || err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: %q, %v", address, got, err)
		}
	}
	expectReset("denied.example.test.:22")
	expectReset(fmt.Sprint("127.0.0.1:", capturePort))
	down.Store(true)
	expectReset("db.example.test.:5432")
	if got, err := converse(viaProxy, connect); !strings.HasPrefix(got, "HTTP/1.1 502") || !strings.Contains(got, "sbx daemon start") {
		t.Errorf("with the daemon down: %q, %v", got, err)
	}
}

func TestNameTableIsBoundedAndKeepsNamesInUse(t *testing.T) {
	table := newNameTable()
	busy := table.address("busy")
	for i := range 140_000 {
		name := fmt.Sprint("name", i)
		if address := table.address(name); !table.pool.Contains(address) || address.String() == ownAddress || table.host(address) != name {
			t.Fatalf("%s has %s", name, address)
		}
		if table.host(busy) != "busy" {
			t.Fatalf("a name in use was lost after %d others", i)
		}
	}
	if len(table.byName) != maxNames || len(table.byAddress) != maxNames {
		t.Fatalf("%d names, %d addresses", len(table.byName), len(table.byAddress))
	}
}

func TestConfigureResolver(t *testing.T) {
	etc := t.TempDir()
	must(t, os.WriteFile(etc+"/hosts", []byte("127.0.0.1 localhost"), 0o644))
	must(t, os.WriteFile(etc+"/resolv.conf", []byte("search example.test\nnameserver ::1\n"), 0o644))
	must(t, errors.Join(ConfigureResolver(etc, "box"), ConfigureResolver(etc, "box")))
	hosts, _ := os.ReadFile(etc + "/hosts")
	resolver, _ := os.ReadFile(etc + "/resolv.conf")
	if string(hosts) != "127.0.0.1 localhost\n127.0.0.1\tgateway.docker.internal\n127.0.0.1\tbox\n" || string(resolver) != "nameserver 127.0.0.53\n" {
		t.Fatalf("%q, %q", hosts, resolver)
	}
}

func TestPodsOwnNameLeadsToItself(t *testing.T) {
	etc := t.TempDir()
	const others = "127.0.0.1\tlocalhost\n10.0.0.9\tdb\n127.0.0.1\tgateway.docker.internal\tbox\n"
	must(t, os.WriteFile(etc+"/hosts", []byte("10.244.0.7\tbox\nfd00::7\tbox\n"+others), 0o644))
	must(t, errors.Join(ConfigureResolver(etc, "box"), ConfigureResolver(etc, "box")))
	if hosts, _ := os.ReadFile(etc + "/hosts"); string(hosts) != others+"\n" {
		t.Fatalf("%q", hosts)
	}
}

func FuzzNoNameCanBreakAConnect(f *testing.F) {
	for _, name := range []string{"a.example.test.", "a\r\nHost: b.", "a:1 b."} {
		question := dnsmessage.Question{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
		query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		gateway := &Gateway{Capture: true, names: newNameTable()}
		gateway.answer(query)
		if host := gateway.names.host(netip.MustParseAddr(ownAddress).Next()); strings.ContainsAny(host, "\r\n\x00 :/@") {
			t.Fatalf("%q has an address", host)
		}
	})
}

func FuzzConsentIsReadExactly(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\nA: b\r\n\r\nSSH-2.0\r\n\r\n")
	f.Fuzz(func(t *testing.T, response string) {
		reader := strings.NewReader(response)
		if head, rest, _ := strings.Cut(response, "\r\n\r\n"); readConsent(reader) == nil && (reader.Len() != len(rest) || !strings.Contains(head, "200")) {
			t.Fatalf("%q was accepted with %d bytes left", response, reader.Len())
		}
	})
}
