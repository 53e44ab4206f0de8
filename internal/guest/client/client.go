// Package client is the daemon's side of the guest channel. It treats all that
// the guest sends as hostile: sizes are bounded, errors are safe to print, and
// every call returns when its context ends, even if the guest stalls.
//
// Results, such as labels, names and output, come as the guest sent them.
package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// Client is one connection to a guest. It is safe for concurrent use.
type Client struct {
	ssh   ssh.Conn
	close func() error
	hello protocol.Hello
	done  chan struct{}
	lanes *Lanes
	// successor may be nil.
	successor func() *Client

	backlog backlog
}

// Connect greets the guest at the other end of conn, which it then owns, even
// on failure. The context bounds only the greeting.
//
// Each connection that a relayed guest makes to the proxy is given to egress,
// on its own goroutine, as a socket that egress must close. Nil refuses them.
func Connect(ctx context.Context, conn io.ReadWriteCloser, egress func(net.Conn)) (*Client, error) {
	c := &Client{close: sync.OnceValue(conn.Close), done: make(chan struct{})}
	_, err := await(ctx, func() (nothing, error) { return nothing{}, c.greet(ctx, conn, egress) }, nil)
	if err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("connect to the sandbox's guest: %w", err)
	}
	return c, nil
}

func (c *Client) greet(ctx context.Context, conn io.ReadWriter, egress func(net.Conn)) error {
	connection, channels, requests, err := ssh.NewClientConn(transport{conn, c.close, &c.backlog}, "guest", &ssh.ClientConfig{
		Config: protocol.SSHConfig(),
		User:   "sbx",
		// The connection itself says which sandbox this is; a key would add nothing.
		HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		return untrusted(err)
	}
	c.ssh = connection
	go ssh.DiscardRequests(requests)
	go func() {
		c.serveEgress(channels, egress)
		_ = c.Close()
		close(c.done)
	}()
	if c.hello, err = call[protocol.Hello](ctx, c, protocol.CallHello, nothing{}); err != nil {
		return err
	}
	if c.hello.Version < 1 || c.hello.Version > protocol.Version {
		return fmt.Errorf("it speaks protocol version %d and this sbx speaks up to %d: restart the sandbox, or upgrade sbx",
			c.hello.Version, protocol.Version)
	}
	c.hello.CaptureError = printable(c.hello.CaptureError)
	return nil
}

// Hello returns what the guest said of itself on connecting.
func (c *Client) Hello() protocol.Hello { return c.hello }

// Follow sends the calls that begin after this connection has broken to its
// successor, if that returns one to the same boot. Call it before any other method.
func (c *Client) Follow(successor func() *Client) { c.successor = successor }

// Done is closed when the connection has ended.
func (c *Client) Done() <-chan struct{} { return c.done }

// Close ends the connection. The guest's processes keep running.
func (c *Client) Close() error { return c.close() }

// Setup fits the image to the sandbox.
func (c *Client) Setup(ctx context.Context, setup protocol.Setup) error {
	_, err := call[nothing](ctx, c, protocol.CallSetup, setup)
	return err
}

// Startup begins this boot's steps and returns at once. Further calls in the
// same boot do nothing.
func (c *Client) Startup(ctx context.Context, steps []protocol.StartupStep) error {
	_, err := call[nothing](ctx, c, protocol.CallStartup, steps)
	return err
}

// StartupStatus reports on the steps once they are done, or after wait. The
// guest chooses each failure's Index: check it before using it as one.
func (c *Client) StartupStatus(ctx context.Context, wait time.Duration) (protocol.StartupStatus, error) {
	return call[protocol.StartupStatus](ctx, c, protocol.CallStartupStatus, wait)
}

// transport gives a byte stream the shape that package ssh asks for. That
// package sets no deadlines.
type transport struct {
	io.ReadWriter
	close   func() error
	backlog *backlog
}

func (t transport) Read(p []byte) (int, error) {
	n, err := t.ReadWriter.Read(p)
	if !t.backlog.arrived(n) {
		_ = t.close()
		return 0, errFlooded
	}
	return n, err
}

func (t transport) Close() error                   { return t.close() }
func (transport) LocalAddr() net.Addr              { return &net.UnixAddr{Name: "daemon", Net: "unix"} }
func (transport) RemoteAddr() net.Addr             { return &net.UnixAddr{Name: "guest", Net: "unix"} }
func (transport) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (transport) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (transport) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
