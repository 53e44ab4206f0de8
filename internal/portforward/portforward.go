// Package portforward carries what arrives at a port of this host to a service
// elsewhere, such as one in a sandbox. Start with [Listen].
package portforward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

// The limits of one [Forward].
const (
	// MaxConnections bounds TCP connections. One more is reset.
	MaxConnections = 512
	// MaxSessions bounds UDP clients. One more ends the session that has been idle longest.
	MaxSessions = 256
	// SessionIdle ends a UDP session that carries nothing either way.
	SessionIdle = 2 * time.Minute
)

// retryPause keeps a lasting error, such as having no descriptors, from spinning a loop.
const retryPause = 20 * time.Millisecond

type dialer = func(ctx context.Context) (io.ReadWriteCloser, error)

type limits struct {
	connections, sessions int
	idle                  time.Duration
}

// Forward is one listening port.
type Forward struct {
	address  netip.AddrPort
	listener io.Closer
	dial     dialer
	limits   limits
	cancel   context.CancelFunc
	workers  sync.WaitGroup
}

// Listen opens a port on tcp4, tcp6, udp4 or udp6. Port 0 takes any free one.
//
// It calls dial for each TCP connection and each UDP client, and resets a TCP
// client if that fails. Closing what dial returns must end its blocked calls.
// For TCP it should have a CloseWrite method. For UDP, each Read and Write is
// one datagram.
func Listen(network string, address netip.AddrPort, dial func(ctx context.Context) (io.ReadWriteCloser, error)) (*Forward, error) {
	return listen(network, address, dial, limits{MaxConnections, MaxSessions, SessionIdle})
}

func listen(network string, address netip.AddrPort, dial dialer, bounds limits) (*Forward, error) {
	// Package net would take a missing address to mean every interface.
	if !address.IsValid() {
		return nil, errors.New("listen: no address was given")
	}
	f := &Forward{dial: dial, limits: bounds}
	var serve func(context.Context)
	switch network {
	case "tcp4", "tcp6":
		listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(address))
		if err != nil {
			return nil, explain(network, address, err)
		}
		f.listener, f.address = listener, listener.Addr().(*net.TCPAddr).AddrPort()
		serve = func(ctx context.Context) { f.serveTCP(ctx, listener) }
	case "udp4", "udp6":
		socket, err := net.ListenUDP(network, net.UDPAddrFromAddrPort(address))
		if err != nil {
			return nil, explain(network, address, err)
		}
		f.listener, f.address = socket, socket.LocalAddr().(*net.UDPAddr).AddrPort()
		serve = func(ctx context.Context) { f.serveUDP(ctx, socket) }
	default:
		return nil, fmt.Errorf("listen on %s: %q is not tcp4, tcp6, udp4 or udp6", address, network)
	}
	f.address = netip.AddrPortFrom(address.Addr(), f.address.Port())
	ctx, cancel := context.WithCancel(context.Background())
	f.cancel = cancel
	f.workers.Go(func() { serve(ctx) })
	return f, nil
}

func explain(network string, address netip.AddrPort, err error) error {
	cause, known := errors.AsType[syscall.Errno](err)
	if !known {
		return err
	}
	err = fmt.Errorf("listen on %s (%s): %w", address, network, cause)
	switch cause {
	case syscall.EADDRINUSE:
		return hint.With(err, "choose another host port, or stop the program that holds this one; `lsof -i :%d` names it", address.Port())
	case syscall.EACCES:
		return hint.With(err, "choose a host port above 1023")
	case syscall.EADDRNOTAVAIL, syscall.EAFNOSUPPORT:
		return hint.With(err, "choose an address that this host has, such as 127.0.0.1")
	}
	return err
}

// Address returns where the forward listens.
func (f *Forward) Address() netip.AddrPort { return f.address }

// Close frees the port, cuts every connection and waits for them to end. It may be repeated.
func (f *Forward) Close() error {
	f.cancel()
	err := f.listener.Close()
	f.workers.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(retryPause):
	}
}
