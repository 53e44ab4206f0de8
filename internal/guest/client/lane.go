package client

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// lanePatience is how long a connection may take to bring its ticket.
const lanePatience = 2 * time.Second

// Lanes hands the connections that arrive at one sandbox's
// [protocol.LaneSocket] to the calls that asked for them. Its zero value is ready.
type Lanes struct {
	waiting sync.Map // ticket to chan duplex.Conn
}

// Admit takes ownership of a connection, and waits briefly for its ticket.
func (l *Lanes) Admit(conn net.Conn) {
	var ticket [16]byte
	_ = conn.SetReadDeadline(time.Now().Add(lanePatience))
	_, err := io.ReadFull(conn, ticket[:])
	_ = conn.SetReadDeadline(time.Time{})
	if socket, ok := conn.(duplex.Conn); ok && err == nil {
		if caller, found := l.waiting.LoadAndDelete(ticket); found {
			caller.(chan duplex.Conn) <- socket
			return
		}
	}
	_ = conn.Close()
}

// UseLanes lets calls that move much data bypass SSH. Call it before any other method.
func (c *Client) UseLanes(lanes *Lanes) { c.lanes = lanes }

// openLane begins a call on a socket of its own, which ends with the client's
// connection. It returns nil if the guest cannot give one.
func (c *Client) openLane(ctx context.Context, name string, request any) duplex.Conn {
	if c.lanes == nil {
		return nil
	}
	wanted, arrived := protocol.Lane{Call: name}, make(chan duplex.Conn, 1)
	_, _ = rand.Read(wanted.Ticket[:]) // it never fails
	c.lanes.waiting.Store(wanted.Ticket, arrived)
	if _, err := call[nothing](ctx, c, protocol.CallLane, wanted); err == nil {
		select {
		case conn := <-arrived:
			opened := c.watch(conn)
			_ = protocol.WriteMessage(opened, request) // if this fails, reading the reply says why
			return opened
		case <-ctx.Done():
		case <-time.After(lanePatience):
		}
	}
	if _, unclaimed := c.lanes.waiting.LoadAndDelete(wanted.Ticket); !unclaimed {
		_ = (<-arrived).Close()
	}
	return nil
}

type lane struct {
	duplex.Conn
	closed context.CancelFunc
}

func (c *Client) watch(conn duplex.Conn) lane {
	open, closed := context.WithCancel(context.Background())
	go func() {
		select {
		case <-c.done:
			_ = conn.Close()
		case <-open.Done():
		}
	}()
	return lane{conn, closed}
}

func (l lane) Close() error {
	l.closed()
	return l.Conn.Close()
}

// attachByLane returns nil, and no error, if there is no lane.
func (c *Client) attachByLane(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	conn := c.openLane(ctx, protocol.CallAttach, id)
	if conn == nil {
		return nil, nil
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err := readReply[nothing](conn)
	if !stop() {
		err = whyEnded(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return draining{conn}, nil
}

// draining discards what the guest no longer takes, so that its last words are still read.
type draining struct{ io.ReadWriteCloser }

func (d draining) Write(p []byte) (int, error) {
	if _, err := d.ReadWriteCloser.Write(p); errors.Is(err, net.ErrClosed) {
		return 0, err
	}
	return len(p), nil
}

// SyscallConn lets bulk data bypass the daemon's memory.
func (d draining) SyscallConn() (syscall.RawConn, error) {
	if opened, ok := d.ReadWriteCloser.(lane); ok {
		if socket, ok := opened.Conn.(syscall.Conn); ok {
			return socket.SyscallConn()
		}
	}
	return nil, errors.ErrUnsupported
}
