//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

const (
	companyProxy    = "http://me:p%40ss%2Fword@10.9.9.9:3128"
	companyPassword = "p@ss/word"
)

// behindProxy returns a world whose DNS knows no name, and whose company proxy
// wants Basic authentication and sends challenge to those who lack it.
func behindProxy(t *testing.T, address, noProxy, challenge string) *world {
	upstream := must(ParseUpstream(address, address, noProxy))
	w := newWorld(t, func(g *Gateway) { g.sandbox.Upstream = func() (*Upstream, error) { return upstream, nil } })
	w.change(func(s *state) { s.resolvesTo = nil })
	w.serveWeb(tellCredential)
	w.serveTCP(1080, w.serveSOCKS)
	w.serveTCP(3128, func(conn net.Conn) {
		if strings.HasPrefix(address, "https:") {
			conn = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*must(w.internet.leaf("10.9.9.9"))}})
			defer conn.Close()
		}
		r, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		w.change(func(*state) { w.contacts = append(w.contacts, r.Method+"="+r.RequestURI) })
		switch login := r.Header.Get("Proxy-Authorization"); {
		case login != basic("me:"+companyPassword):
			fmt.Fprintf(conn, "HTTP/1.1 407 No\r\nProxy-Authenticate: %s\r\n\r\n%s", challenge, login)
		case r.Method != http.MethodConnect:
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nforwarded with ", login)
		case r.URL.Port() == "25":
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nhello\n")
		case r.URL.Port() != "443":
			fmt.Fprint(conn, "HTTP/1.1 403 No\r\n\r\n")
		default:
			w.relay(conn, 443, "HTTP/1.1 200 OK\r\n\r\n")
		}
	})
	return w
}

// relay joins conn to one of the world's servers, after the proxy's consent.
func (w *world) relay(conn net.Conn, port uint16, consent string) {
	var server string
	w.change(func(*state) { server = w.servers[port] })
	host, err := new(net.Dialer).DialContext(context.Background(), "tcp", server)
	if err != nil {
		return
	}
	fmt.Fprint(conn, consent)
	go func() { _, _ = io.Copy(host, conn); _ = host.Close() }()
	_, _ = io.Copy(conn, host)
}

// serveSOCKS wants a password (RFC 1929) and a name (RFC 1928).
func (w *world) serveSOCKS(conn net.Conn) {
	take := func(n byte) []byte {
		data := make([]byte, n)
		_, _ = io.ReadFull(conn, data) // zeros match nothing below
		return data
	}
	take(take(2)[1])
	fmt.Fprint(conn, "\x05\x02")
	if user, password := take(take(2)[1]), take(take(1)[0]); string(user) != "me" || string(password) != companyPassword {
		fmt.Fprint(conn, "\x01\x01")
		return
	}
	fmt.Fprint(conn, "\x01\x00")
	if string(take(4)) != "\x05\x01\x00\x03" {
		return
	}
	name, port := take(take(1)[0]), binary.BigEndian.Uint16(take(2))
	w.change(func(*state) { w.contacts = append(w.contacts, fmt.Sprintf("SOCKS=%s:%d", name, port)) })
	w.relay(conn, port, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
}

func TestUpstreamProxyOverTLSOrSOCKS(t *testing.T) {
	for address, want := range map[string]string{
		"https://me:p%40ss%2Fword@10.9.9.9:3128": "CONNECT=a.test:443 CONNECT=api.test:443 GET=http://a.test/",
		"socks5://me:p%40ss%2Fword@10.9.9.9":     "SOCKS=a.test:443 SOCKS=api.test:443 SOCKS=a.test:80",
		"socks5h://me:p%40ss%2Fword@10.9.9.9":    "SOCKS=a.test:443",
	} {
		w := behindProxy(t, address, "", "Basic")
		w.serveTCP(25, func(conn net.Conn) { fmt.Fprintln(conn, "hello") })
		get(w.client(true), "https://a.test/").expect(t, http.StatusOK, "credential=false")
		get(w.client(true), "https://api.test/").expect(t, http.StatusOK, "credential=true")
		get(w.client(true), "http://a.test/").expect(t, http.StatusOK)
		expectText(t, w.connect("mail.test:25", ""), "hello\n")
		get(w.client(true), "https://example.com/").expect(t, http.StatusForbidden)
		for contact := range strings.FieldsSeq(want) {
			if got := w.contacted(); !strings.Contains(got, contact) || strings.Contains(got, "example.com") {
				t.Errorf("%s: contacted %s, want %s and no denied name", address, got, contact)
			}
		}
	}
}

func TestUpstreamProxyCarriesNamesThatOnlyItResolves(t *testing.T) {
	w := behindProxy(t, companyProxy, "", "Basic")
	get(w.client(true), "https://a.test/").expect(t, http.StatusOK, "credential=false")
	get(w.client(true), "https://api.test/").expect(t, http.StatusOK, "credential=true")
	read(must(w.gateway.RoundTrip(request("GET", "https://own.test/", nil)))).expect(t, http.StatusOK)
	get(w.client(true), "http://A.test./x/../y?z").expect(t, http.StatusOK, "forwarded with Basic REDACTED")
	ask(w.connect("captured.test:80", ""), "captured.test").expect(t, http.StatusOK, "forwarded")
	expectText(t, w.connect("mail.test:25", ""), "hello\n")
	get(w.client(true), "https://a.test:8443/").expect(t, http.StatusBadGateway, "10.9.9.9:3128 answered 403", "no_proxy")
	get(w.client(true), "https://example.com/").expect(t, http.StatusForbidden)

	got := w.contacted()
	for want := range strings.FieldsSeq("CONNECT=a.test:443 CONNECT=api.test:443 CONNECT=own.test:443 GET=http://a.test/x/../y?z GET=http://captured.test/") {
		if !strings.Contains(got, want) || strings.Contains(got, "example.com") {
			t.Errorf("contacted %s, want %s and no denied name", got, want)
		}
	}
}

func TestUpstreamProxyIsSkippedForNoProxyAndTheHostMachine(t *testing.T) {
	w := behindProxy(t, companyProxy, ".corp.test, direct.test.", "Basic")
	w.addRule(rule(policy.Allow, "**.corp.test", "localhost:80"))
	w.change(func(s *state) {
		s.resolvesTo, s.network.Hosts = []string{"192.0.2.1"}, map[string]netip.Addr{"pinned.test": netip.MustParseAddr("192.0.2.2")}
	})
	for _, address := range []string{"https://git.corp.test/", "http://direct.test/", "http://host.docker.internal/", "https://pinned.test/"} {
		get(w.client(false), address).expect(t, http.StatusOK, "credential=false")
	}
	if got := w.contacted(); strings.Contains(got, ":3128") {
		t.Errorf("contacted %s", got)
	}
}

func TestAddressGuardHoldsBehindAnUpstreamProxy(t *testing.T) {
	w := behindProxy(t, companyProxy, "", "Basic")
	w.addRule(rule(policy.Allow, "**"))
	w.change(func(s *state) { s.resolvesTo = []string{"192.0.2.1", "10.0.0.5"} })
	for _, address := range []string{"https://a.test/", "http://10.0.0.5/", "http://10.9.9.9:3128/"} {
		get(w.client(false), address).expect(t, http.StatusForbidden, "private address")
	}
	if got := w.contacted(); got != "a.test" {
		t.Errorf("contacted %s", got)
	}
}

func TestUpstreamProxyRefusalsAreExplained(t *testing.T) {
	const wrong = "http://me:wrong-word@10.9.9.9:3128"
	for _, c := range []struct{ address, challenge, want string }{
		{wrong, "NTLM", "offers only NTLM authentication"},
		{wrong, "Negotiate", "Kerberos"},
		{wrong, `NTLM, Basic realm="a"`, "rejected the user name or password"},
		{"socks5://me:wrong-word@10.9.9.9", "", "check its user name and password"},
		{"https://me:wrong-word@10.9.9.8:3128", "", "TLS with the upstream proxy https://10.9.9.8:3128 failed"},
		{"10.9.9.9:3128", "Basic", "needs a user name and password"},
		{"http://me:wrong-word@10.9.9.9:3129", "Basic", "10.9.9.9:3129 cannot be reached"},
	} {
		w := behindProxy(t, c.address, "", c.challenge)
		for _, address := range []string{"https://a.test/", "https://api.test/", "http://a.test/"} {
			got := get(w.client(false), address)
			got.expect(t, http.StatusBadGateway, c.want)
			if text := fmt.Sprint(got.text, w.log()); strings.Contains(text, "wrong-word") || strings.Contains(text, basic("me:wrong-word")) {
				t.Errorf("the password shows in %s", text)
			}
		}
	}
}

func TestParseUpstreamRefusesPACAndShowsNoPassword(t *testing.T) {
	for address, want := range map[string]string{
		"http://me:hunter2@wpad.test/proxy.pac": "PAC", "pac+http://me:hunter2@a.test": "PAC", "http://wpad.test/wpad.dat": "PAC",
		"ftp://me:hunter2@a.test": "scheme", "http://me:hunter2/x@a.test:3128": "percent-encoded", "http://me:hunter2%@a.test": "percent-encoded",
	} {
		if _, err := ParseUpstream("", address, ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
	u := must(ParseUpstream("", "me:hunter2@a.test:3128", ""))
	if text := fmt.Sprintf("%v %+v %#v", u, *u, u); strings.Contains(text, "hunter2") || !strings.Contains(text, "a.test:3128") {
		t.Error(text)
	}
}

func TestProxyFuncChoosesAsTheGatewayDoes(t *testing.T) {
	choose := must(ParseUpstream("plain.test:1", "https://me:pw@secure.test", "corp.test,192.0.2.0/24,a.test:8443,[2001:db8::1]")).ProxyFunc()
	const secure = "https://me:pw@secure.test:443"
	for address, want := range map[string]string{
		"http://a.test": "http://plain.test:1", "https://a.test": secure, "https://notcorp.test": secure, "https://a.test:8443": "",
		"https://Git.Corp.Test.": "", "https://192.0.2.9": "", "https://[2001:db8::1]": "", "http://localhost:5000": "", "http://127.0.0.1": "",
	} {
		if got := must(choose(request("GET", address, nil))); got == nil && want != "" || got != nil && got.String() != want {
			t.Errorf("%s goes by %v, want %q", address, got, want)
		}
	}
	if got := must(must(ParseUpstream("", " ", "*")).ProxyFunc()(request("GET", "https://a.test", nil))); got != nil {
		t.Errorf("without a proxy: %v", got)
	}
}
