package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy/internal/sniff"
)

const (
	httpPort  = 80
	httpsPort = 443

	// capturedHeader marks a CONNECT that the guest made for a client that
	// knows no proxy. It only labels the log.
	capturedHeader = "Sbx-Captured"
)

// session is the content of a CONNECT that the proxy serves as HTTP itself.
type session struct {
	target          policy.Target
	via             string
	certificateName string
	secure          bool     // the client speaks TLS
	namesAgree      bool     // and its SNI is the target's name
	refusal         *refusal // if set, the answer to every request
}

// connect is one CONNECT being served.
type connect struct {
	gateway *Gateway
	client  *clientConn
	target  policy.Target
	asked   string // the host as the client spelt it
	record  *Record

	sniffed  chan struct{} // closed once opening and sniffErr are set
	opening  sniff.Opening
	sniffErr error
}

func (g *Gateway) serveConnect(w http.ResponseWriter, r *http.Request, client *clientConn) {
	c := &connect{gateway: g, client: client, asked: r.URL.Hostname(), record: g.newRecord(viaTunnel)}
	if r.Header.Get(capturedHeader) == "1" {
		c.record.Via = viaTransparent
	}
	var err error
	if c.target, err = policy.ParseTarget(r.URL.Host, httpsPort); err != nil {
		g.refuseRequest(w, c.record, malformed(err))
		return
	}
	_, rw, err := http.NewResponseController(w).Hijack()
	defer client.Close()
	if err != nil {
		return
	}
	client.putBack(buffered(rw))

	rt, why := g.admit(client.ctx, client, c.target, c.record)
	if why != nil {
		c.record.setVia(viaForward)
		c.record.setRefusal(why)
		g.recordEnd(c.record)
		c.accept()
		c.explain(why)
		return
	}
	defer g.untrack(rt)
	if len(rt.credentials) > 0 {
		c.record.setVia(viaForward)
	}
	g.recordStart(c.record)
	c.accept()
	why, err = c.serve(rt)
	if why != nil {
		c.record.setRefusal(why)
	} else if err = client.explain(err); err != nil {
		c.record.Error = err.Error()
	}
	g.recordEnd(c.record)
	if why != nil && c.record.BytesReceived == 0 {
		c.explain(why)
	}
}

// accept answers the CONNECT and starts to read what follows. Even a refused
// one succeeds, since clients show a response's body but not a CONNECT's.
func (c *connect) accept() {
	_, _ = io.WriteString(c.client, "HTTP/1.1 200 Connection established\r\n\r\n") // the next read fails too
	c.sniffed = make(chan struct{})
	go func() {
		defer close(c.sniffed)
		c.opening, c.sniffErr = sniff.Read(c.client)
		c.client.putBack(c.opening.Bytes)
	}()
}

// awaitOpening reports whether the client spoke, or hung up, in time.
func (c *connect) awaitOpening(limit time.Duration) bool {
	select {
	case <-c.sniffed:
		return true
	case <-time.After(limit):
		return false
	}
}

// serve carries an allowed connection until it ends or must be refused.
func (c *connect) serve(rt *route) (*refusal, error) {
	var t *tunnel
	if len(rt.credentials) == 0 || !c.awaitOpening(speakFirstWait) || !c.intercepts(rt) {
		host, err := c.gateway.dial(c.client.ctx, rt.addrs, c.target.Port)
		if err != nil {
			return unreachable(c.target, c.client.explain(err)), nil
		}
		t = startTunnel(c.gateway.proxy, c.client, host, copyPlain)
		<-c.sniffed
	}
	why := c.checkServerName()
	if c.sniffErr == nil && why == nil && !c.intercepts(rt) {
		c.record.setVia(viaTunnel)
		return nil, t.finish(c.record)
	}
	if t != nil {
		t.abandon(c.record)
	}
	if c.sniffErr != nil || why != nil {
		return why, c.sniffErr
	}
	return nil, c.serveInside(nil)
}

// intercepts includes plain HTTP, which gets no credential but could fetch
// one that the host has kept.
func (c *connect) intercepts(rt *route) bool {
	return len(rt.credentials) > 0 && c.opening.Protocol != sniff.Other
}

// serverName returns the normalised SNI, or "" if there is no valid one.
func (c *connect) serverName() string {
	if strings.ContainsAny(c.opening.ServerName, ": ") {
		return ""
	}
	named, _ := policy.ParseTarget(c.opening.ServerName, c.target.Port)
	return named.Host
}

func (c *connect) targetIsAddress() bool {
	_, err := netip.ParseAddr(c.target.Host)
	return err == nil
}

// checkServerName keeps a client from reaching a denied host that shares an
// allowed one's address.
func (c *connect) checkServerName() *refusal {
	name := c.serverName()
	if c.opening.ServerName == "" || name == c.target.Host {
		return nil
	}
	// A client that resolved the name itself connects to an address.
	if c.targetIsAddress() {
		rules, err := c.gateway.policy()
		if err == nil && rules.Decide(policy.Target{Host: name, Port: c.target.Port}).Allowed {
			return nil
		}
	}
	return misdirected(c.target, "TLS server name", c.opening.ServerName)
}

// explain gives the client a refusal, if it speaks a protocol that can carry one.
func (c *connect) explain(why *refusal) {
	limit := refusalWait
	if c.target.Port == httpsPort || c.target.Port == httpPort {
		limit = webRefusalWait
	}
	if c.awaitOpening(limit) && c.opening.Protocol != sniff.Other {
		defer time.AfterFunc(headerTimeout, func() { _ = c.client.Close() }).Stop()
		_ = c.serveInside(why) // the refusal is on record, whether or not it is read
	}
}

// serveInside answers the requests inside the CONNECT until the client leaves.
func (c *connect) serveInside(why *refusal) error {
	s := &session{target: c.target, via: c.record.Via, refusal: why, secure: c.opening.Protocol == sniff.TLS}
	name := c.serverName()
	// TLS has no server name for an address (RFC 6066 section 3).
	s.namesAgree = s.secure && (name == c.target.Host || c.opening.ServerName == "" && c.targetIsAddress())
	s.certificateName = strings.TrimSuffix(c.asked, ".")
	if name != "" {
		s.certificateName = c.opening.ServerName
	}
	c.client.session = s

	if s.secure {
		conn := tls.Server(c.client, c.gateway.tls)
		ctx, cancel := context.WithTimeout(c.client.ctx, handshakeTimeout)
		err := conn.HandshakeContext(ctx)
		cancel()
		if err != nil {
			return fmt.Errorf("TLS with the client failed; it may not trust the proxy's CA: %w", err)
		}
		c.gateway.serve(conn)
	} else {
		c.gateway.serve(c.client)
	}
	<-c.client.ctx.Done()
	return nil
}
