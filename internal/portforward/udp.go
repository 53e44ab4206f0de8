package portforward

import (
	"bytes"
	"context"
	"maps"
	"net"
	"net/netip"
	"time"
)

const (
	maxDatagram = 1<<16 - 1
	// queueLength is how many datagrams wait for a slow service. More are dropped.
	queueLength = 64
)

// session carries the datagrams of one client address.
type session struct {
	queue chan []byte
	ended <-chan struct{}
	end   context.CancelFunc
	// heard is when the client last sent anything.
	heard time.Time
}

func (s *session) isOver() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (f *Forward) serveUDP(ctx context.Context, socket *net.UDPConn) {
	sessions := map[netip.AddrPort]*session{}
	buffer := make([]byte, maxDatagram)
	for ctx.Err() == nil {
		size, client, err := socket.ReadFromUDPAddrPort(buffer)
		if err != nil {
			pause(ctx)
			continue
		}
		current := sessions[client]
		if current == nil || current.isOver() {
			makeRoom(sessions, f.limits.sessions)
			lifetime, end := context.WithCancel(ctx)
			current = &session{queue: make(chan []byte, queueLength), ended: lifetime.Done(), end: end}
			sessions[client] = current
			f.workers.Go(func() { f.carryUDP(lifetime, current, socket, client) })
		}
		current.heard = time.Now()
		select {
		case current.queue <- bytes.Clone(buffer[:size]):
		default:
		}
	}
}

// makeRoom ends a session rather than refuse one, since many clients, such as
// resolvers, use a new port for each request.
func makeRoom(sessions map[netip.AddrPort]*session, limit int) {
	maps.DeleteFunc(sessions, func(_ netip.AddrPort, s *session) bool { return s.isOver() })
	if len(sessions) < limit {
		return
	}
	var oldest netip.AddrPort
	for client, s := range sessions {
		if !oldest.IsValid() || s.heard.Before(sessions[oldest].heard) {
			oldest = client
		}
	}
	sessions[oldest].end()
	delete(sessions, oldest)
}

func (f *Forward) carryUDP(ctx context.Context, s *session, socket *net.UDPConn, client netip.AddrPort) {
	defer s.end()
	idle := time.AfterFunc(f.limits.idle, s.end)
	defer idle.Stop()
	service, err := f.dial(ctx)
	if err != nil {
		return
	}
	f.workers.Go(func() {
		<-ctx.Done()
		_ = service.Close()
	})
	f.workers.Go(func() {
		defer s.end()
		for buffer := make([]byte, maxDatagram); ; {
			size, err := service.Read(buffer)
			if err != nil {
				return
			}
			idle.Reset(f.limits.idle)
			_, _ = socket.WriteToUDPAddrPort(buffer[:size], client)
		}
	})
	for {
		select {
		case <-ctx.Done():
			return
		case datagram := <-s.queue:
			idle.Reset(f.limits.idle)
			if _, err := service.Write(datagram); err != nil {
				return
			}
		}
	}
}
