package portforward

import (
	"context"
	"io"
	"net"
	"net/netip"
)

// Probe fails as [Listen] would, and leaves the port free.
func Probe(network string, address netip.AddrPort) error {
	forward, err := Listen(network, address, func(context.Context) (io.ReadWriteCloser, error) { return nil, net.ErrClosed })
	if err != nil {
		return err
	}
	return forward.Close()
}
