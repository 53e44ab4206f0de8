package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbx/sbx/policy"
)

var errGatewayClosed = errors.New("the sandbox's gateway was closed")

// Gateway serves one sandbox, with limits and upstream connections of its
// own. Whatever reaches it counts as that sandbox's. It is safe for
// concurrent use.
type Gateway struct {
	proxy       *Proxy
	sandbox     Sandbox
	server      *http.Server
	tls         *tls.Config
	pools       pools
	ledger      ledger
	unresolved  recentNames
	idleTimeout time.Duration

	ctx      context.Context // ends with Close
	cancel   context.CancelCauseFunc
	working  sync.WaitGroup
	rechecks atomic.Uint64 // how often Recheck has run

	bulkDownloads atomic.Int32

	outbound    context.Context // outlasts ctx while requests of RoundTrip finish
	endOutbound context.CancelFunc

	mu          sync.Mutex
	connections int
	flows       map[*route]func(error) // with the way to cut each
}

type connKey struct{}

// Open returns a gateway for sandbox. The caller must close it.
func (p *Proxy) Open(sandbox Sandbox) *Gateway {
	g := &Gateway{proxy: p, sandbox: sandbox, idleTimeout: idleTimeout, flows: map[*route]func(error){}}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	g.outbound, g.endOutbound = context.WithCancel(context.Background())
	g.server = &http.Server{
		Handler:                      http.HandlerFunc(g.serveHTTP),
		ReadHeaderTimeout:            headerTimeout,
		IdleTimeout:                  keepAliveTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(p.config.Logger.With("sandbox", sandbox.Name).Handler(), slog.LevelDebug),
		ConnState:                    g.noteState,
		ConnContext: func(_ context.Context, conn net.Conn) context.Context {
			client := clientOf(conn)
			return context.WithValue(context.WithValue(client.ctx, http.ServerContextKey, g.server), connKey{}, client)
		},
	}
	g.tls = &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1", "http/1.0"},
		// This leg never leaves the machine: post-quantum key exchange and
		// small first records would only cost time.
		CurvePreferences:            []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384},
		DynamicRecordSizingDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return p.config.Authority.leaf(clientOf(hello.Conn).session.certificateName)
		},
	}
	return g
}

// ServeConn takes ownership of a connection from the sandbox and returns at
// once. conn must support deadlines, and CloseWrite for half-closed tunnels.
func (g *Gateway) ServeConn(conn net.Conn) {
	g.mu.Lock()
	count := g.connections
	accepted := g.ctx.Err() == nil && count < maxConnections+maxTurnedAway
	if accepted {
		g.connections++
		g.working.Add(1)
	}
	g.mu.Unlock()
	if !accepted {
		_ = conn.Close()
		return
	}
	client := newClientConn(g.ctx, conn, g.idleTimeout, func() {
		g.mu.Lock()
		g.connections--
		g.mu.Unlock()
		g.working.Done()
	})
	if count >= maxConnections {
		go g.turnAway(client)
		return
	}
	g.serve(client)
}

func (g *Gateway) turnAway(client *clientConn) {
	defer client.Close()
	if !g.enter() {
		return
	}
	defer g.working.Done()
	why := overLimit(maxConnections, "open connections")
	record := g.newRecord(viaForward)
	record.setRefusal(why)
	g.recordEnd(record)
	_ = client.SetDeadline(time.Now().Add(refusalWait))
	_, _ = fmt.Fprintf(client, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain\r\n"+
		"Connection: close\r\nContent-Length: %d\r\n\r\n%s", len(why.text), why.text)
	// Closing with the request unread would reset the connection and lose the answer.
	_, _ = io.CopyN(io.Discard, client, maxHeaderBytes)
}

// serve reads HTTP requests from conn in the background.
func (g *Gateway) serve(conn net.Conn) {
	_ = g.server.Serve(&oneConnListener{conn: conn, addr: conn.LocalAddr()}) // always net.ErrClosed
}

func (g *Gateway) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if !g.enter() {
		panic(http.ErrAbortHandler)
	}
	defer g.working.Done()
	client, _ := r.Context().Value(connKey{}).(*clientConn)
	client.unanswered.Store(false)
	switch s := client.session; {
	case s != nil && s.refusal != nil:
		w.Header().Set("Connection", "close")
		s.refusal.write(w)
	case s == nil && r.Method == http.MethodConnect:
		g.serveConnect(w, r, client)
	default:
		g.serveRequest(w, r, client)
	}
}

// enter makes Close wait for the caller, unless it has already begun.
func (g *Gateway) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.working.Add(1)
	return true
}

// noteState records the requests that net/http refuses before any handler
// sees them: a connection that became active and then just closed.
func (g *Gateway) noteState(conn net.Conn, state http.ConnState) {
	client := clientOf(conn)
	if !client.unanswered.Swap(state == http.StateActive) || state != http.StateClosed || !g.enter() {
		return
	}
	defer g.working.Done()
	record, reason := g.newRecord(viaForward), "the request was incomplete, malformed or had too large a header"
	if s := client.session; s != nil {
		record.Via, record.Host, record.Port = s.via, s.target.Host, s.target.Port
		if s.secure && s.refusal == nil && s.target.Port != httpsPort {
			reason += "; if this port is not for HTTPS, limit the host's credentials and HTTP rules to port 443"
		}
	}
	record.setDecision(policy.Decision{Kind: policy.KindInvalid, Reason: reason})
	g.recordEnd(record)
}

// Close cuts the sandbox's connections and waits for their last records, and
// for the requests of [Gateway.RoundTrip].
func (g *Gateway) Close() error {
	g.mu.Lock()
	g.cancel(errGatewayClosed)
	g.mu.Unlock()
	defer time.AfterFunc(closeGrace, g.endOutbound).Stop()
	g.working.Wait()
	g.endOutbound()
	g.pools.close()
	return nil
}

// oneConnListener hands an http.Server a connection that is already open.
type oneConnListener struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConnListener) Accept() (net.Conn, error) {
	conn := l.conn
	if l.conn = nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConnListener) Close() error   { return nil }
func (l *oneConnListener) Addr() net.Addr { return l.addr }
