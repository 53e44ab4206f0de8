package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"
)

// open returns a connection to rt's host, which lasts no longer than owner.
func (g *Gateway) open(owner context.Context, rt *route) (net.Conn, error) {
	if rt.via.IsZero() {
		return g.dial(owner, rt.addrs, rt.target.Port)
	}
	conn, err := g.dialUpstream(owner, rt)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(owner, dialTimeout)
	defer cancel()
	if err := rt.via.Connect(ctx, conn, rt.target); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// dialUpstream connects to the upstream proxy. The user chose its address, so
// no rule is asked.
func (g *Gateway) dialUpstream(owner context.Context, rt *route) (net.Conn, error) {
	network, err := g.proxy.config.Network()
	if err != nil {
		return nil, rt.via.Unreachable(errors.New("the network settings could not be read"))
	}
	addrs, _, known := network.knownAddresses(rt.via.Address.Host)
	if !known {
		if addrs, err = g.lookUp(owner, rt.via.Address.Host, resolveTimeout); err != nil {
			return nil, rt.via.Unreachable(err)
		}
	}
	conn, err := g.dial(owner, addrs, rt.via.Address.Port)
	if err != nil {
		return nil, rt.via.Unreachable(err)
	}
	ctx, cancel := context.WithTimeout(owner, handshakeTimeout)
	defer cancel()
	secured, err := rt.via.Secure(ctx, conn, rt.roots)
	if err != nil {
		_ = conn.Close()
	}
	return secured, err
}

// dial returns the first of addrs to answer. Every connection out is made
// here, and lasts no longer than owner.
func (g *Gateway) dial(owner context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	if owner.Err() != nil {
		return nil, context.Cause(owner)
	}
	// A client can put off the dial until long after its route was admitted.
	if network, err := g.proxy.config.Network(); err != nil {
		return nil, errors.New("the network settings could not be read")
	} else if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return network.reserves(addr, port) }) {
		return nil, errReserved
	}
	ctx, cancel := context.WithTimeout(owner, dialTimeout)
	defer cancel()
	type result struct {
		conn net.Conn
		err  error
	}
	results, decided := make(chan result), make(chan struct{})
	defer close(decided)
	var firstErr error
	for started, failed := 0, 0; failed < len(addrs); {
		var tryNext <-chan time.Time
		if started < len(addrs) {
			addr := netip.AddrPortFrom(addrs[started], port)
			started, tryNext = started+1, time.After(dialStagger)
			go func() {
				conn, err := g.proxy.config.Dial(ctx, addr)
				select {
				case results <- result{conn, err}:
				case <-decided:
					if err == nil {
						_ = conn.Close()
					}
				}
			}()
		}
		select {
		case <-tryNext:
		case r := <-results:
			if r.err == nil {
				return &ownedConn{Conn: r.conn, release: context.AfterFunc(owner, func() { _ = r.conn.Close() })}, nil
			}
			if failed++; firstErr == nil {
				firstErr = r.err
			}
		}
	}
	return nil, firstErr
}

// ownedConn is closed when its owner's context ends.
type ownedConn struct {
	net.Conn
	release func() bool
	ahead   readAhead
}

func (c *ownedConn) Read(p []byte) (int, error) { return c.ahead.read(c.Conn, p) }

func (c *ownedConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *ownedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
