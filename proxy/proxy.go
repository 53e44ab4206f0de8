// Package proxy is a sandbox's only way out. For each connection it decides,
// dials the address that it checked, injects credentials, scrubs them from
// what comes back, and records what happened.
//
// Make one [Proxy] with [New], then [Proxy.Open] a [Gateway] for each sandbox
// and hand it that sandbox's connections. Clients send CONNECT or
// absolute-form HTTP. A CONNECT is a plain tunnel, unless its host has a
// credential, an HTTP rule or a mediator, or the client must be told why it
// failed: then the proxy answers TLS itself, with a
// certificate from its [Authority].
package proxy

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/sbx/sbx/policy"
)

// Config is what all gateways share. Only Authority is required. Its
// functions are called concurrently.
type Config struct {
	Authority *Authority
	// Network is asked for every connection and request, so it must be cheap.
	// An error denies.
	Network func() (Network, error)
	// Record receives the log. A blocked attempt is recorded before its
	// client gets an answer.
	Record func(Record)
	// Resolve replaces the system's resolver. It sees only allowed names and
	// the upstream proxy's.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	// Dial replaces direct TCP connections. It sees only allowed addresses
	// and the upstream proxy's.
	Dial func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
	// Logger receives the HTTP server's own complaints.
	Logger *slog.Logger
}

// Network holds the user's network settings.
type Network struct {
	// Hosts gives names a fixed address, in place of DNS.
	Hosts map[string]netip.Addr
	// Roots verifies upstream hosts; nil means the system's. Connections are
	// reused only while the pointer stays the same.
	Roots *x509.CertPool
	// Reserved, if set, picks out the addresses that no rule opens.
	Reserved func(netip.AddrPort) bool
}

func (n Network) reserves(addr netip.Addr, port uint16) bool {
	return n.Reserved != nil && n.Reserved(netip.AddrPortFrom(addr, port))
}

// Sandbox is what a [Gateway] knows of its sandbox. Its functions are asked
// afresh, and concurrently, for every connection and every request that the
// proxy reads, and by [Gateway.Recheck]. An error from any denies. The sandbox
// sees nothing of such an error but what its Public() string method returns.
type Sandbox struct {
	ID, Name string
	// Policy returns the rules in force. Nil denies everything.
	Policy func() (*policy.Policy, error)
	// Credentials returns those bound to an allowed target. It may be nil.
	Credentials func(ctx context.Context, t policy.Target) ([]Credential, error)
	// Upstream returns the company's proxy. A nil function or result means
	// that hosts are dialled directly.
	Upstream func() (*Upstream, error)
	// Mediate returns the mediator for an allowed target, or nil. It may be
	// nil. A mediated target is served only over TLS whose names all agree.
	Mediate func(t policy.Target) Mediator
	// MustRead, if set, picks out the targets that are never tunnelled.
	MustRead func(t policy.Target) bool
	// Watch, if set, is shown each allowed request that the proxy reads, before
	// credentials are added. It must not change r or read its body, and may return nil.
	Watch func(t policy.Target, r *http.Request) *Watch
	// Services answers plain HTTP requests for [ServicesHost], which need no
	// rule and lead to no dial. Nil answers 404.
	Services http.Handler
}

// Mediator makes the round trip of an allowed request, and may change or
// answer it. Credentials are already in r, and the response is scrubbed
// afterwards. next reaches only the mediated target, and does not decompress.
// Whoever replaces a body must set its ContentLength. An error becomes a 502.
type Mediator func(r *http.Request, next http.RoundTripper) (*http.Response, error)

// ServicesHost is the name under which a sandbox reaches [Sandbox.Services].
const ServicesHost = "gateway.docker.internal"

// Proxy opens gateways. It is safe for concurrent use.
type Proxy struct {
	config   Config
	idPrefix string
	lastID   atomic.Uint64
	buffers  sync.Pool
}

// New returns a Proxy. It starts nothing.
func New(config Config) (*Proxy, error) {
	if config.Authority == nil {
		return nil, errors.New("the proxy needs a certificate authority; set Config.Authority")
	}
	if config.Network == nil {
		config.Network = func() (Network, error) { return Network{}, nil }
	}
	if config.Record == nil {
		config.Record = func(Record) {}
	}
	if config.Resolve == nil {
		config.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	if config.Dial == nil {
		config.Dial = func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
		}
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	p := &Proxy{config: config, idPrefix: rand.Text()[:12] + "-"}
	p.buffers.New = func() any { return new([bufferSize]byte) }
	return p, nil
}

// withBuffer lends use a buffer to copy through.
func (p *Proxy) withBuffer(use func([]byte) error) error {
	buf, _ := p.buffers.Get().(*[bufferSize]byte)
	defer p.buffers.Put(buf)
	return use(buf[:])
}
