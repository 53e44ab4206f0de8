package front

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apiport"
	"github.com/sbx/sbx/internal/hint"
)

// listen claims the port first, or a sandbox could be waiting in its backlog.
func (s *server) listen(ctx context.Context) (net.Listener, apiport.Claim, error) {
	open := func(port int) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(s.Host, strconv.Itoa(port)))
		return listener, hint.With(err, "choose another --host or --port; --port 0 takes any free one")
	}
	port := s.Port
	if port == 0 {
		trial, err := open(0)
		if err != nil {
			return nil, apiport.Claim{}, err
		}
		port = trial.Addr().(*net.TCPAddr).Port
		_ = trial.Close()
	}
	claim, err := apiport.Reserve(s.Home.APIPortsFolder(), port)
	if err != nil {
		return nil, claim, hint.With(fmt.Errorf("keep sandboxes from port %d: %w", port, err), "make sure that %s is writable", s.Home.Folder)
	}
	time.Sleep(10 * time.Millisecond) // outlasts the daemon's last look at the claims
	listener, err := open(port)
	if err != nil {
		claim.Release()
	}
	return listener, claim, err
}

func loadTLS(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, hint.With(fmt.Errorf("load the certificate %s and its key %s: %w", certFile, keyFile, err), "give --tls-cert and --tls-key a PEM file each")
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"http/1.1"}}, nil // an attach needs its upgrade
}

func (s *server) accepting(listener net.Listener) net.Listener {
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	return acceptor{listener, s.patience}
}

type acceptor struct {
	net.Listener
	patience time.Duration
}

func (a acceptor) Accept() (net.Conn, error) {
	accepted, err := a.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: accepted, patience: a.patience}, nil
}

const (
	connIdle int32 = iota
	connInHeader
	connBusy
)

// conn answers a header that comes too slowly, where net/http would only hang up.
type conn struct {
	net.Conn
	patience time.Duration
	state    atomic.Int32
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.state.CompareAndSwap(connIdle, connInHeader)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) && c.state.CompareAndSwap(connInHeader, connBusy) {
		answer := &rawAnswer{Response: http.Response{ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Close: true}}
		refuse(http.StatusRequestTimeout, api.CodeLimit, "send it at once", "the request's header took longer than the limit of %s", c.patience).write(answer)
		answer.Body, answer.ContentLength = io.NopCloser(&answer.body), int64(answer.body.Len())
		_ = c.SetWriteDeadline(time.Now().Add(time.Second))
		_ = answer.Response.Write(c.Conn) // the client may have left
		_ = c.Close()
	}
	return n, err
}

// CloseWrite lets a refusal reach a client that is still sending.
func (c *conn) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}

func noteState(c net.Conn, state http.ConnState) {
	switch state {
	case http.StateIdle:
		c.(*conn).state.Store(connIdle)
	case http.StateActive:
		c.(*conn).state.Store(connBusy)
	}
}

type connInContext struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connInContext{}, c)
}

// rawAnswer is a ResponseWriter for a connection that has no request.
type rawAnswer struct {
	http.Response
	body bytes.Buffer
}

func (a *rawAnswer) Header() http.Header         { return a.Response.Header }
func (a *rawAnswer) WriteHeader(status int)      { a.StatusCode = status }
func (a *rawAnswer) Write(p []byte) (int, error) { return a.body.Write(p) }
