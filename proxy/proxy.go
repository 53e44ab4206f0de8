// Package proxy is a sandbox's only way out. For each connection it decides,
// dials the address that it checked, injects credentials, scrubs them from
// what comes back, and records what happened.
//
// Make one [Proxy] with [New], then [Proxy.Open] a [Gateway] for each sandbox
// and hand it that sandbox's connections. Clients send CONNECT or
// absolute-form HTTP. A CONNECT is a plain tunnel, unless its host has a
// credential or the client must be told why it failed: then the proxy answers
// TLS itself, with a certificate from its [Authority].
package proxy

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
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
	// Resolve replaces the system's resolver. It sees only allowed names.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	// Dial replaces direct TCP connections. It sees only allowed addresses.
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
}

// Sandbox is what a [Gateway] knows of its sandbox. Policy and Credentials
// are asked afresh, and concurrently, for every connection and every request
// that the proxy reads. An error from either denies.
type Sandbox struct {
	ID, Name string
	// Policy returns the rules in force. Nil denies everything.
	Policy func() (*policy.Policy, error)
	// Credentials returns those bound to an allowed target. It may be nil.
	Credentials func(ctx context.Context, t policy.Target) ([]Credential, error)
}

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
