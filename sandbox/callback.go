package sandbox

import (
	"context"
	"io"
	"net/netip"
	"time"

	"github.com/sbx/sbx/internal/portforward"
)

// ForwardCallback leads a port on the host's loopback to the same port inside,
// for a sign-in page's redirect. It ends after lifetime, or with the sandbox,
// or at the next call.
func (s *Sandbox) ForwardCallback(port uint16, lifetime time.Duration) error {
	s.ports.mu.Lock()
	defer s.ports.mu.Unlock()
	s.ports.endCallback()
	dial := func(ctx context.Context) (io.ReadWriteCloser, error) { return s.dialPort(ctx, "tcp", int(port)) }
	first, err := portforward.Listen("tcp4", netip.AddrPortFrom(loopback4(), port), dial)
	if err != nil {
		return err
	}
	forwards := []*portforward.Forward{first}
	// A browser tries ::1 for localhost, where the host has it.
	if second, err := portforward.Listen("tcp6", netip.AddrPortFrom(netip.IPv6Loopback(), port), dial); err == nil {
		forwards = append(forwards, second)
	}
	s.ports.callback = forwards
	time.AfterFunc(lifetime, func() {
		s.ports.mu.Lock()
		defer s.ports.mu.Unlock()
		if len(s.ports.callback) > 0 && s.ports.callback[0] == first {
			s.ports.endCallback()
		}
	})
	return nil
}

func (p *ports) endCallback() {
	for _, forward := range p.callback {
		_ = forward.Close()
	}
	p.callback = nil
}
