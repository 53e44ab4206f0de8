package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// internet stands in for the outside world: servers on loopback, with a CA of
// their own, which the user's settings name and trust.
type internet struct {
	u     *user
	ca    *x509.Certificate
	key   *ecdsa.PrivateKey
	hosts map[string]string
}

func (u *user) internet() *internet {
	u.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(u.t, err)
	n := &internet{u: u, key: key, hosts: map[string]string{}}
	n.ca = &x509.Certificate{Subject: pkix.Name{CommonName: "test CA"}, IsCA: true, KeyUsage: x509.KeyUsageCertSign}
	der := n.sign(n.ca)
	n.ca, err = x509.ParseCertificate(der)
	check(u.t, err)
	file := filepath.Join(u.root, "ca.pem")
	writeFile(u.t, file, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	files, _ := json.Marshal([]string{file})
	u.must("settings", "set", "network.extraCAs", string(files))
	return n
}

func (n *internet) sign(template *x509.Certificate) []byte {
	template.SerialNumber, template.BasicConstraintsValid = big.NewInt(mathrand.Int64()), true
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, n.ca, &n.key.PublicKey, n.key)
	check(n.u.t, err)
	return der
}

// point makes names lead to an address.
func (n *internet) point(address string, names ...string) {
	n.u.t.Helper()
	for _, name := range names {
		n.hosts[name] = address
	}
	hosts, _ := json.Marshal(n.hosts)
	n.u.must("settings", "set", "network.hosts", string(hosts))
}

// site is a server that remembers who came.
type site struct {
	port        string
	connections atomic.Int32

	mu       sync.Mutex
	requests []*http.Request
}

// https serves names on port 443 where the tests may use it.
func (n *internet) https(handler http.HandlerFunc, names ...string) *site {
	n.u.t.Helper()
	s, server := n.listen(handler, anyLoopback(443), names)
	leaf := n.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: names[0]}, DNSNames: names,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: n.key}}, NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2 = true
	server.StartTLS()
	return s
}

func (n *internet) http(handler http.HandlerFunc, names ...string) *site {
	n.u.t.Helper()
	s, server := n.listen(handler, anyLoopback(80), names)
	server.Start()
	return s
}

// loopback is a server of the host's own, with no name.
func (n *internet) loopback(handler http.HandlerFunc) *site {
	n.u.t.Helper()
	s, server := n.listen(handler, "127.0.0.1:0", nil)
	server.Start()
	return s
}

func anyLoopback(port int) string {
	return fmt.Sprintf("127.77.%d.%d:%d", mathrand.N(250), 1+mathrand.N(250), port)
}

func (n *internet) listen(handler http.HandlerFunc, preferred string, names []string) (*site, *httptest.Server) {
	n.u.t.Helper()
	listener, err := net.Listen("tcp", preferred)
	if err != nil {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	check(n.u.t, err)
	address, port, _ := net.SplitHostPort(listener.Addr().String())
	s := &site{port: port}
	server := &httptest.Server{Listener: listener, Config: &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				s.connections.Add(1)
			}
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			s.requests = append(s.requests, r.Clone(r.Context()))
			s.mu.Unlock()
			handler(w, r)
		}),
	}}
	n.u.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	n.point(address, names...)
	return s, server
}

func (s *site) seen() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// lastHeader returns a header of the newest request.
func (s *site) lastHeader(name string) string {
	if seen := s.seen(); len(seen) > 0 {
		return seen[len(seen)-1].Header.Get(name)
	}
	return "(no request)"
}

func (s *site) url(name string) string { return "https://" + name + ":" + s.port }

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

// acmeKit needs a key for api.acme.test.
const acmeKit = `
permissions: {network: {allow: [api.acme.test]}}
credentials:
  - service: acme
    apiKey:
      name: ACME_KEY
      proxyManaged: true
      inject: [{domain: api.acme.test, scheme: bearer}]
`

// newKey returns a key that is in no source file, so that a search for it means something.
func newKey() string { return "sk-ant-api03-" + rand.Text() + rand.Text() }
