//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbx/sbx/policy"
)

const (
	secret   = "sk-test/4f9+a1b2c3d4e5f6a7b8c9d0"
	patience = 20 * time.Second
)

// world is a gateway whose resolver and dialer lead only to loopback servers.
// Every name under .test is allowed, and api.test has a credential.
type world struct {
	t        testing.TB
	gateway  *Gateway
	address  string
	internet *Authority     // signs the hosts' certificates
	trusted  *x509.CertPool // by the sandbox

	mu       sync.Mutex
	state    state
	servers  map[uint16]string
	records  []Record
	contacts []string // look-ups and dials
}

// state is what a test may change while the gateway runs.
type state struct {
	rules                                []policy.Rule
	credentials                          []Credential
	network                              Network
	resolvesTo                           []string
	policyErr, credentialErr, networkErr error
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func rule(effect policy.Effect, resources ...string) policy.Rule {
	return policy.Rule{ID: "r-" + string(effect), Effect: effect, Resources: resources, Source: policy.SourceLocal}
}

func newWorld(t testing.TB, adjust ...func(*Gateway)) *world {
	authority := must(NewAuthority())
	w := &world{t: t, internet: must(NewAuthority()), servers: map[uint16]string{}}
	roots := x509.NewCertPool()
	roots.AddCert(w.internet.certificate)
	w.trusted = roots.Clone()
	w.trusted.AddCert(authority.certificate)
	w.state = state{
		rules:       []policy.Rule{rule(policy.Allow, "*.test")},
		credentials: []Credential{{Service: "api", Header: "Authorization", Format: "Bearer %s", Secret: secret}},
		network:     Network{Roots: roots}, resolvesTo: []string{"192.0.2.1"},
	}
	w.gateway = must(New(Config{
		Authority: authority, Resolve: w.resolve, Dial: w.dial,
		Network: func() (Network, error) { s := w.now(); return s.network, s.networkErr },
		Record:  func(r Record) { w.change(func(*state) { w.records = append(w.records, r) }) },
	})).Open(Sandbox{
		ID: "id-1", Name: "box",
		Policy: func() (*policy.Policy, error) { s := w.now(); return must(policy.Compile(s.rules)), s.policyErr },
		Credentials: func(_ context.Context, to policy.Target) ([]Credential, error) {
			if s := w.now(); to.Host == "api.test" {
				return s.credentials, s.credentialErr
			}
			return nil, nil
		},
	})
	for _, f := range adjust {
		f(w.gateway)
	}
	w.address = w.listen(w.gateway.ServeConn)
	t.Cleanup(func() {
		_ = w.gateway.Close()
		if text := fmt.Sprint(w.log()); strings.Contains(text, secret) {
			t.Errorf("the log holds the secret: %s", text)
		}
	})
	return w
}

func (w *world) change(f func(*state)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f(&w.state)
}

func (w *world) now() (s state) {
	w.change(func(current *state) { s = *current })
	return s
}

func (w *world) addRule(r policy.Rule) { w.change(func(s *state) { s.rules = append(s.rules, r) }) }

func (w *world) log() (records []Record) {
	w.change(func(*state) { records = slices.Clone(w.records) })
	return records
}

func (w *world) contacted() (list string) {
	w.change(func(*state) { list = strings.Join(w.contacts, " ") })
	return list
}

func (w *world) awaitRecord(match func(Record) bool) Record {
	w.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		records := w.log()
		if i := slices.IndexFunc(records, match); i >= 0 {
			return records[i]
		}
	}
	w.t.Fatalf("no such record in %+v", w.log())
	return Record{}
}

func (w *world) resolve(_ context.Context, host string) (addrs []netip.Addr, _ error) {
	w.change(func(s *state) {
		w.contacts = append(w.contacts, host)
		for _, addr := range s.resolvesTo {
			addrs = append(addrs, netip.MustParseAddr(addr))
		}
	})
	return addrs, nil
}

func (w *world) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	var server string
	w.change(func(*state) { w.contacts, server = append(w.contacts, addr.String()), w.servers[addr.Port()] })
	if server == "" || addr.Addr().Is6() {
		return nil, fmt.Errorf("dial %s: connection refused", addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", server)
}

func (w *world) listen(serve func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	w.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

func (w *world) serveTCP(port uint16, serve func(net.Conn)) {
	address := w.listen(func(conn net.Conn) { defer conn.Close(); serve(conn) })
	w.change(func(*state) { w.servers[port] = address })
}

// serveWeb answers for every host, on ports 80 and 443.
func (w *world) serveWeb(handler http.HandlerFunc) {
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.TLS = &tls.Config{
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return w.internet.leaf(hello.ServerName) },
		Certificates:   []tls.Certificate{*must(w.internet.leaf("192.0.2.1"))}, // for clients that send no name
	}
	secure.StartTLS()
	w.t.Cleanup(func() { _ = w.gateway.Close(); plain.Close(); secure.Close() })
	w.change(func(*state) {
		w.servers[80], w.servers[443] = plain.Listener.Addr().String(), secure.Listener.Addr().String()
	})
}

func (w *world) client(http2 bool) *http.Client {
	return &http.Client{Timeout: patience, Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: w.address}), TLSClientConfig: &tls.Config{RootCAs: w.trusted},
		ForceAttemptHTTP2: http2, DisableCompression: true, ExpectContinueTimeout: patience,
	}}
}

// eachProtocol runs test with an HTTP/1.1 client and with an HTTP/2 one.
func eachProtocol(t *testing.T, test func(*testing.T, *world, *http.Client)) {
	for name, http2 := range map[string]bool{"HTTP1": false, "HTTP2": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test(t, w, w.client(http2))
		})
	}
}

func request(method, address string, body io.Reader, fields ...string) *http.Request {
	r := must(http.NewRequest(method, address, body))
	for pair := range slices.Chunk(fields, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return r
}

type answer struct {
	*http.Response
	text string
}

func read(res *http.Response) answer {
	defer res.Body.Close()
	return answer{res, string(must(io.ReadAll(res.Body)))}
}

func get(client *http.Client, address string, fields ...string) answer {
	return read(must(client.Do(request(http.MethodGet, address, nil, fields...))))
}

func (a answer) expect(t testing.TB, status int, parts ...string) {
	t.Helper()
	if a.StatusCode != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(a.text, part) }) {
		t.Errorf("got %d %q, want %d with %q", a.StatusCode, a.text, status, parts)
	}
}

func (w *world) dialProxy() *net.TCPConn {
	conn := must(net.Dial("tcp", w.address)).(*net.TCPConn)
	w.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}

// connect sends a captured CONNECT with early right behind it.
func (w *world) connect(target, early string) *net.TCPConn {
	w.t.Helper()
	conn := w.dialProxy()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nSbx-Captured: 1\r\n\r\n%s", target, early)
	expectText(w.t, conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	return conn
}

func (w *world) connectTLS(target, serverName string) *tls.Conn {
	return tls.Client(w.connect(target, ""), &tls.Config{ServerName: serverName, RootCAs: w.trusted, InsecureSkipVerify: serverName == ""})
}

func ask(conn net.Conn, host string) answer {
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", host)
	return read(must(http.ReadResponse(bufio.NewReader(conn), nil)))
}

func expectText(t testing.TB, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q (%v), want %q", got[:n], err, want)
	}
}

// tellCredential answers without echoing, so that scrubbing hides nothing.
func tellCredential(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "credential=%v", r.Header.Get("Authorization") == "Bearer "+secret)
}
