package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/handover"
	"github.com/sbx/sbx/internal/patience"
	"github.com/sbx/sbx/internal/unixsock"
)

const (
	handshakeTimeout  = 10 * time.Second
	shortestRetry     = 20 * time.Millisecond
	longestRetry      = 5 * time.Second
	reconnectPatience = 20 * time.Second
	// closePatience matters only where [unixsock.RefuseDescriptors] cannot.
	closePatience = 10 * time.Second
)

// link keeps a connection to one sandbox's guest, by socket or by relay.
type link struct {
	egress func(net.Conn)
	// resumed is called when a guest that is already set up connects.
	resumed func()
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// lanes is nil on the relay.
	lanes *client.Lanes

	mu        sync.Mutex
	guest     *client.Client
	booted    bool          // the guest has been set up since it started
	changed   chan struct{} // closed when guest is replaced
	lastError error
	stopRelay context.CancelFunc
}

func newLink(egress func(net.Conn), resumed func()) *link {
	l := &link{egress: egress, resumed: resumed, changed: make(chan struct{}), stopRelay: func() {}}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

func (l *link) close() {
	l.mu.Lock()
	l.cancel()
	l.mu.Unlock()
	l.drop()
	patience.Within(closePatience, l.workers.Wait)
}

// listen serves the sandbox's own sockets, which are its identity. The folder
// is never recreated: a running instance has it mounted.
func (l *link) listen(folder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	l.lanes = new(client.Lanes)
	handed := &handover.Receiver{Serve: l.egress}
	for name, serve := range map[string]func(net.Conn){
		protocol.LaneSocket:   l.lanes.Admit,
		protocol.EgressSocket: l.egress,
		protocol.HandoverSocket: func(conn net.Conn) {
			handed.Receive(l.ctx, conn)
			sleep(l.ctx, time.Millisecond) // bounds what a guest that only dials can cost
		},
		protocol.ControlSocket: func(conn net.Conn) {
			_, _ = l.adopt(l.ctx, conn, nil) // await reports a failure
			sleep(l.ctx, shortestRetry)      // bounds what a guest that only dials can cost
		},
	} {
		listener, err := unixsock.Listen(filepath.Join(folder, name))
		if err != nil {
			return fmt.Errorf("listen for the sandbox: %w", err)
		}
		if name != protocol.HandoverSocket {
			unixsock.RefuseDescriptors(listener)
		}
		l.workers.Go(func() {
			<-l.ctx.Done()
			_ = listener.Close()
		})
		l.workers.Go(func() { l.accept(listener, serve) })
	}
	return nil
}

func (l *link) accept(listener net.Listener, serve func(net.Conn)) {
	for {
		switch conn, err := listener.Accept(); {
		case err == nil:
			serve(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of descriptors, for now
			sleep(l.ctx, shortestRetry)
		}
	}
}

// relay connects through the back end, and again whenever the connection
// breaks, for as long as the instance runs.
func (l *link) relay(connect func(context.Context) (Backend, error), key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	l.stopRelay()
	ctx, cancel := context.WithCancel(l.ctx)
	l.stopRelay = cancel
	l.workers.Go(func() {
		defer cancel()
		for delay := shortestRetry; ; delay = min(2*delay, longestRetry) {
			began := time.Now()
			if stopped := l.relayOnce(ctx, connect, key); stopped {
				return
			}
			if time.Since(began) > longestRetry {
				delay = shortestRetry
			}
			if !sleep(ctx, delay) {
				return
			}
		}
	})
}

func (l *link) relayOnce(ctx context.Context, connect func(context.Context) (Backend, error), key string) (stopped bool) {
	backend, err := connect(ctx)
	if err != nil {
		return false
	}
	conn, err := backend.Relay(ctx, key)
	if err != nil {
		l.fail(err)
		states, err := backend.States(ctx)
		return err == nil && states[key] != StateRunning
	}
	if guest, err := l.adopt(ctx, conn, l.egress); err == nil {
		select {
		case <-guest.Done():
		case <-ctx.Done():
		}
	}
	return false
}

func (l *link) adopt(ctx context.Context, conn io.ReadWriteCloser, egress func(net.Conn)) (*client.Client, error) {
	handshake, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	guest, err := client.Connect(handshake, conn, egress)
	if err != nil {
		_ = conn.Close()
		l.fail(err)
		return nil, err
	}
	guest.UseLanes(l.lanes)
	if l.lanes == nil {
		guest.Follow(func() *client.Client { return l.after(ctx, guest) })
	}
	l.replace(guest)
	if l.ctx.Err() != nil {
		l.drop()
	} else if guest.Hello().Ready {
		l.resumed()
	}
	return guest, nil
}

// after waits for the relay to replace a broken connection, so that set-up outlasts one.
func (l *link) after(relaying context.Context, broken *client.Client) *client.Client {
	ctx, cancel := context.WithTimeout(relaying, reconnectPatience)
	defer cancel()
	select {
	case <-broken.Done():
	case <-ctx.Done():
		return nil
	}
	next, _ := l.await(ctx) // the call reports its own connection's failure
	return next
}

func (l *link) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastError = err
}

// drop forgets the guest of an instance that has stopped.
func (l *link) drop() {
	l.mu.Lock()
	l.stopRelay()
	l.mu.Unlock()
	l.replace(nil)
}

func (l *link) replace(guest *client.Client) {
	l.mu.Lock()
	previous := l.guest
	l.guest, l.booted, l.lastError = guest, guest != nil && guest.Hello().Ready, nil
	close(l.changed)
	l.changed = make(chan struct{})
	l.mu.Unlock()
	if previous != nil {
		patience.Within(closePatience, func() { _ = previous.Close() })
	}
}

// current returns the connected guest, or nil.
func (l *link) current() (guest *client.Client, booted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.guest == nil {
		return nil, false
	}
	select {
	case <-l.guest.Done():
		return nil, false
	default:
		return l.guest, l.booted
	}
}

func (l *link) markBooted(guest *client.Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.booted = l.booted || l.guest == guest
}

// await returns the guest once it is connected.
func (l *link) await(ctx context.Context) (*client.Client, error) {
	for {
		l.mu.Lock()
		changed := l.changed
		l.mu.Unlock()
		if guest, _ := l.current(); guest != nil {
			return guest, nil
		}
		select {
		case <-changed:
		case <-l.ctx.Done():
			return nil, ErrRemoved
		case <-ctx.Done():
			l.mu.Lock()
			defer l.mu.Unlock()
			return nil, errors.Join(context.Cause(ctx), l.lastError)
		}
	}
}

// sleep reports whether the whole time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
