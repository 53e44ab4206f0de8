package sandbox

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/portforward"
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
	wanted   []*publication
	choices  PortChoices
	callback []*portforward.Forward
}

// publication is a mapping with its listeners, if it is open.
type publication struct {
	PortMapping
	// kit and name are empty for the user's own.
	kit, name string
	open      []Port
	forwards  []*portforward.Forward
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func (p *ports) configure(config Config) {
	p.choices = config.Ports
	if config.Plan != nil {
		for _, port := range config.Plan.Ports {
			if mapping := (PortMapping{SandboxPort: uint16(port.Container), Protocol: port.Protocol}); !slices.Contains(p.choices.Withdrawn, mapping) {
				p.wanted = append(p.wanted, &publication{PortMapping: mapping, kit: port.Kit, name: port.Name})
			}
		}
	}
	for _, mapping := range p.choices.Published {
		if p.find(mapping) == nil {
			p.wanted = append(p.wanted, &publication{PortMapping: mapping})
		}
	}
}

// find returns the publication that listens as mapping asks, or nil.
func (p *ports) find(mapping PortMapping) *publication {
	for _, existing := range p.wanted {
		if slices.Equal(existing.Ports(), mapping.Ports()) {
			return existing
		}
	}
	return nil
}

func (p *ports) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	closePorts(p.wanted)
	p.endCallback()
}

func closePorts(publications []*publication) {
	for _, p := range publications {
		for _, forward := range p.forwards {
			_ = forward.Close()
		}
		p.open, p.forwards = nil, nil
	}
}

func openPorts(publications []*publication) (open []Port) {
	for _, p := range publications {
		open = append(open, p.open...)
	}
	return open
}

// Ports returns the ports that are open now.
func (s *Sandbox) Ports() []Port {
	s.ports.mu.Lock()
	defer s.ports.mu.Unlock()
	return openPorts(s.ports.wanted)
}

// Publish opens those of the kits' and the user's ports that are closed, and
// returns all that are open, even with an error. They close when the sandbox stops.
func (s *Sandbox) Publish() ([]Port, error) {
	s.ports.mu.Lock()
	defer s.ports.mu.Unlock()
	var failures []error
	for _, p := range s.ports.wanted {
		if p.open == nil && s.lifetime.Err() == nil {
			failures = append(failures, s.listen(p))
		}
	}
	return openPorts(s.ports.wanted), errors.Join(failures...)
}

// publishAtStart fails only a new sandbox. A port that another program has
// taken since must not lock the user out.
func (s *Sandbox) publishAtStart(isNew bool) error {
	_, err := s.Publish()
	if err == nil || isNew {
		return err
	}
	s.Notify(Progress{Kind: ProgressWarning, Text: fmt.Sprintf("%v\nonce the port is free, `sbx port ls %s` opens it", err, s.config.Instance.Name)})
	return nil
}

// PublishPorts starts the sandbox if it is stopped, and opens more ports: all of
// them, or none unless save succeeds. It returns where the mappings listen.
func (s *Sandbox) PublishPorts(ctx context.Context, mappings []PortMapping, save func(PortChoices) error) (open []Port, err error) {
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	s.ports.mu.Lock()
	defer s.ports.mu.Unlock()
	if s.lifetime.Err() != nil {
		return nil, ErrRemoved
	}
	before, choices := len(s.ports.wanted), s.ports.choices
	defer func() {
		if err != nil {
			closePorts(s.ports.wanted[before:])
			s.ports.wanted = s.ports.wanted[:before]
		}
	}()
	for _, mapping := range mappings {
		p := s.ports.find(mapping)
		if p == nil {
			p = &publication{PortMapping: mapping}
			s.ports.wanted, choices.Published = append(s.ports.wanted, p), append(slices.Clip(choices.Published), mapping)
		}
		if p.open == nil {
			if err := s.listen(p); err != nil {
				return nil, err
			}
		}
		open = append(open, p.open...)
	}
	if err := save(choices); err != nil {
		return nil, err
	}
	s.ports.choices = choices
	return open, nil
}

// UnpublishPorts closes for good each port that a pattern describes, a kit's
// too, if save succeeds and every pattern describes one. It starts nothing.
func (s *Sandbox) UnpublishPorts(patterns []PortMapping, save func(PortChoices) error) (closed []Port, err error) {
	s.ports.mu.Lock()
	defer s.ports.mu.Unlock()
	if s.lifetime.Err() != nil {
		return nil, ErrRemoved
	}
	choices := PortChoices{slices.Clone(s.ports.choices.Published), slices.Clone(s.ports.choices.Withdrawn)}
	var dropped []*publication
	for _, pattern := range patterns {
		found := false
		for _, p := range s.ports.wanted {
			ports := p.open
			if ports == nil {
				ports = p.Ports()
			}
			if !slices.ContainsFunc(ports, pattern.describes) {
				continue
			}
			if found = true; slices.Contains(dropped, p) {
				continue
			}
			dropped, closed = append(dropped, p), append(closed, ports...)
			choices.Published = slices.DeleteFunc(choices.Published, func(m PortMapping) bool { return slices.Equal(m.Ports(), p.Ports()) })
			if p.kit != "" {
				choices.Withdrawn = append(choices.Withdrawn, p.PortMapping)
			}
		}
		if name := s.config.Instance.Name; !found {
			return nil, hint.With(fmt.Errorf("sandbox %s does not publish %s", name, pattern), "list its ports with: sbx port ls %s", name)
		}
	}
	if err := save(choices); err != nil {
		return nil, err
	}
	closePorts(dropped)
	s.ports.choices = choices
	s.ports.wanted = slices.DeleteFunc(s.ports.wanted, func(p *publication) bool { return slices.Contains(dropped, p) })
	return closed, nil
}

func (s *Sandbox) listen(p *publication) error {
	transport := transportOf(p.Protocol)
	listen := func(port Port, number uint16) error {
		forward, err := portforward.Listen(port.Network, netip.AddrPortFrom(port.Host.Addr(), number), func(ctx context.Context) (io.ReadWriteCloser, error) {
			return s.dialPort(ctx, transport, port.Sandbox)
		})
		if err == nil {
			port.Host, port.Name = forward.Address(), p.name
			p.forwards, p.open = append(p.forwards, forward), append(p.open, port)
		}
		return err
	}
	ports, number := p.Ports(), p.HostPort
	if number == 0 {
		// Asking for the same port each time keeps bookmarks working across restarts.
		preferred := fnv.New32a()
		_, _ = fmt.Fprint(preferred, s.config.Instance.ID, transport, p.SandboxPort)
		number = uint16(firstDynamicPort + preferred.Sum32()%dynamicPorts)
	}
	err := listen(ports[0], number)
	if err != nil && p.HostPort == 0 {
		err = listen(ports[0], 0)
	}
	if err == nil && len(ports) > 1 {
		// The host may have no IPv6. But if another program holds the chosen port there, localhost leads to that one.
		if second := listen(ports[1], p.open[0].Host.Port()); errors.Is(second, syscall.EADDRINUSE) && p.HostPort != 0 {
			closePorts([]*publication{p})
			err = second
		}
	}
	switch {
	case err == nil:
		return nil
	case p.kit != "":
		return fmt.Errorf("kit %s: publish port %d: %w", p.kit, p.SandboxPort, err)
	}
	return fmt.Errorf("cannot publish %s: %w", p.PortMapping, err)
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
