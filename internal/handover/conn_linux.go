package handover

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// conn is a TCP socket that the guest may still hold, and switch to blocking
// mode. Unlike a [net.TCPConn], it says in each call not to wait.
type conn struct {
	file    *os.File
	raw     syscall.RawConn
	closing *sync.Mutex

	deadlines sync.Mutex // keeps a late deadline from undoing Close's
	closed    atomic.Bool
}

func newConn(descriptor int, closing *sync.Mutex) *conn {
	// A guest that undoes this in time gets a socket whose first wait fails.
	_ = unix.SetNonblock(descriptor, true)
	c := &conn{file: os.NewFile(uintptr(descriptor), "sandbox"), closing: closing}
	c.raw, _ = c.file.SyscallConn() // it fails only for a nil file
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := c.attempt("read", c.raw.Read, func(socket int) (int, error) {
		n, _, err := unix.Recvfrom(socket, p, unix.MSG_DONTWAIT)
		return n, err
	})
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.attempt("write", c.raw.Write, func(socket int) (int, error) {
			return unix.SendmsgN(socket, p[written:], nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		})
		written += n
	}
	return written, err
}

// attempt makes one call, as soon as the socket is ready for it.
func (c *conn) attempt(name string, whenReady func(func(uintptr) bool) error, call func(socket int) (int, error)) (n int, err error) {
	if interrupted := whenReady(func(socket uintptr) bool {
		n, err = call(int(socket))
		return !errors.Is(err, unix.EAGAIN)
	}); interrupted != nil {
		err = interrupted
	}
	if err == nil {
		return n, nil
	}
	if c.closed.Load() {
		err = net.ErrClosed
	}
	return 0, &net.OpError{Op: name, Net: "tcp", Err: err}
}

func (c *conn) CloseWrite() (err error) {
	closed := c.raw.Control(func(socket uintptr) { err = unix.Shutdown(int(socket), unix.SHUT_WR) })
	return errors.Join(closed, err)
}

// Close ends reads and writes at once, and the socket soon.
func (c *conn) Close() error {
	c.deadlines.Lock()
	defer c.deadlines.Unlock()
	if c.closed.Swap(true) {
		return net.ErrClosed
	}
	_ = c.file.SetDeadline(time.Unix(1, 0)) // where this fails, nothing can be waiting
	go func() {
		c.closing.Lock()
		defer c.closing.Unlock()
		_ = c.raw.Control(func(socket uintptr) { doNotLinger(int(socket)) })
		_ = c.file.Close()
	}()
	return nil
}

// doNotLinger keeps a close from waiting for a peer whose own close is queued behind it.
func doNotLinger(socket int) {
	_ = unix.SetsockoptLinger(socket, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{}) // it may be no socket
}

func (c *conn) SetDeadline(t time.Time) error      { return c.limit(c.file.SetDeadline, t) }
func (c *conn) SetReadDeadline(t time.Time) error  { return c.limit(c.file.SetReadDeadline, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.limit(c.file.SetWriteDeadline, t) }

func (c *conn) limit(set func(time.Time) error, t time.Time) error {
	c.deadlines.Lock()
	defer c.deadlines.Unlock()
	if c.closed.Load() {
		return net.ErrClosed
	}
	return set(t)
}

// The real addresses are the sandbox's own, and mean nothing here.
func (c *conn) LocalAddr() net.Addr  { return &net.TCPAddr{} }
func (c *conn) RemoteAddr() net.Addr { return &net.TCPAddr{} }
