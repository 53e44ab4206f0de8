package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var errIdle = errors.New("closed because it was idle for too long")

// clientConn is a connection from the sandbox. Everything done for it ends
// with its context, and it closes itself when idle.
type clientConn struct {
	net.Conn
	ctx    context.Context
	cancel context.CancelCauseFunc

	unread  []byte   // read once already, and due again
	session *session // set once a CONNECT's content is served as HTTP
	lookup  atomic.Pointer[lookup]
	batch   writeBatch

	unanswered atomic.Bool // a request has begun, but reached no handler

	opened     time.Time
	lastActive atomic.Int64 // as a duration since opened
}

// newClientConn calls closed once conn has been closed.
func newClientConn(ctx context.Context, conn net.Conn, idle time.Duration, closed func()) *clientConn {
	c := &clientConn{Conn: conn, opened: time.Now()}
	c.ctx, c.cancel = context.WithCancelCause(ctx)

	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(idle, func() {
		mu.Lock()
		defer mu.Unlock()
		if quiet := time.Since(c.opened) - time.Duration(c.lastActive.Load()); quiet >= idle {
			c.abort(errIdle)
		} else if c.ctx.Err() == nil {
			timer.Reset(idle - quiet)
		}
	})
	context.AfterFunc(c.ctx, func() {
		mu.Lock()
		timer.Stop()
		mu.Unlock()
		_ = conn.Close()
		closed()
	})
	return c
}

func clientOf(conn net.Conn) *clientConn {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	client, _ := conn.(*clientConn)
	return client
}

func (c *clientConn) Read(p []byte) (int, error) {
	if len(c.unread) > 0 {
		n := copy(p, c.unread)
		if c.unread = c.unread[n:]; len(c.unread) == 0 {
			c.unread = nil
		}
		return n, nil
	}
	return c.touch(c.Conn.Read(p))
}

func (c *clientConn) Write(p []byte) (int, error) { return c.touch(c.batch.write(c.Conn, p)) }

func (c *clientConn) touch(n int, err error) (int, error) {
	if n > 0 {
		c.lastActive.Store(int64(time.Since(c.opened)))
	}
	return n, err
}

// putBack makes data the next bytes read.
func (c *clientConn) putBack(data []byte) { c.unread = slices.Concat(data, c.unread) }

func (c *clientConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *clientConn) Close() error {
	c.abort(net.ErrClosed)
	return nil
}

func (c *clientConn) abort(cause error) {
	c.cancel(cause)
	_ = c.Conn.Close()
}

// explain replaces err with the reason why the proxy cut the connection, if it did.
func (c *clientConn) explain(err error) error {
	if cause := context.Cause(c.ctx); cause != nil && !errors.Is(cause, net.ErrClosed) {
		return cause
	}
	return err
}

// closeWrite signals the end of a stream, by closing conn if it has no other way.
func closeWrite(conn interface{ Close() error }) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// buffered returns what an HTTP server had read past the request it gave up.
func buffered(rw *bufio.ReadWriter) []byte {
	data, _ := rw.Peek(rw.Reader.Buffered())
	return data
}
