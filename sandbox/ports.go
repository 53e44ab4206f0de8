package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/portforward"
	"github.com/sbx/sbx/kit"
)

// The dynamic ports of RFC 6335.
const firstDynamicPort, dynamicPorts = 49152, 16384

// portPatience covers a guest that is still finding a restarted daemon.
const portPatience = 5 * time.Second

// Port is an address on the host that leads to a port in a sandbox.
type Port struct {
	Host netip.AddrPort
	// Network is tcp4, tcp6, udp4 or udp6.
	Network string
	Sandbox int
	Name    string
}

type ports struct {
	mu       sync.Mutex
	open     []Port
	forwards []*portforward.Forward
	callback []*portforward.Forward
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func (p *ports) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked()
	p.endCallback()
}

func (p *ports) closeLocked() {
	for _, forward := range p.forwards {
		_ = forward.Close()
	}
	p.open, p.forwards = nil, nil
}

// Publish opens the plan's ports on the host's loopback, unless they are open,
// and returns them. They close when the sandbox stops.
func (s *Sandbox) Publish() ([]Port, error) {
	s.ports.mu.Lock()
	defer s.ports.mu.Unlock()
	if s.ports.open != nil || s.lifetime.Err() != nil {
		return slices.Clone(s.ports.open), nil
	}
	for _, port := range s.config.Plan.Ports {
		if err := s.publish(port); err != nil {
			s.ports.closeLocked()
			return nil, fmt.Errorf("kit %s: publish port %d: %w", port.Kit, port.Container, err)
		}
	}
	return slices.Clone(s.ports.open), nil
}

func (s *Sandbox) publish(port kit.Port) error {
	transport := cmp.Or(port.Protocol, "tcp")
	listen := func(family string, address netip.Addr, number uint16) (uint16, error) {
		forward, err := portforward.Listen(transport+family, netip.AddrPortFrom(address, number), func(ctx context.Context) (io.ReadWriteCloser, error) {
			return s.dialPort(ctx, transport, port.Container)
		})
		if err != nil {
			return 0, err
		}
		s.ports.forwards = append(s.ports.forwards, forward)
		s.ports.open = append(s.ports.open, Port{Host: forward.Address(), Network: transport + family, Sandbox: port.Container, Name: port.Name})
		return forward.Address().Port(), nil
	}
	// Asking for the same port each time keeps bookmarks working across restarts.
	preferred := fnv.New32a()
	_, _ = fmt.Fprint(preferred, s.config.Instance.ID, transport, port.Container)
	number, err := listen("4", loopback4(), uint16(firstDynamicPort+preferred.Sum32()%dynamicPorts))
	if err != nil {
		number, err = listen("4", loopback4(), 0)
	}
	if err == nil && port.Protocol != "" {
		_, _ = listen("6", netip.IPv6Loopback(), number) // the host may have no IPv6
	}
	return err
}

func (s *Sandbox) dialPort(ctx context.Context, transport string, port int) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, portPatience)
	defer cancel()
	guest, err := s.link.await(ctx)
	if err != nil {
		return nil, err
	}
	return guest.Dial(ctx, transport, port)
}
