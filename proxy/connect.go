package proxy

import (
	"io"
	"net/http"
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

	if isServicesHost(c.target.Host) {
		c.serveServices()
		return
	}
	rt, why := g.admit(client.ctx, attempt{target: c.target, plain: c.target.Port == httpPort, lookups: &client.lookup}, c.record, client.abort)
	if why != nil {
		c.record.setVia(viaForward)
		c.record.setRefusal(why)
		g.recordEnd(c.record)
		c.accept()
		c.explain(why)
		return
	}
	defer g.untrack(rt)
	if len(rt.credentials) > 0 || rt.needsInspection() {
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
	if rt.needsInspection() {
		return c.serveInspected()
	}
	var t *tunnel
	if !c.mayIntercept(rt) || !c.awaitOpening(c.openingWait(rt)) || !c.intercepts(rt) {
		host, err := c.gateway.open(c.client.ctx, rt)
		if err != nil {
			return unreachable(c.target, c.client.explain(err)), nil
		}
		// A host that speaks first sends bytes from now on.
		rt.carries.Store(cargoOther)
		c.gateway.catchUp(rt)
		t = startTunnel(c.gateway.proxy, c.client, host, copyPlain)
		<-c.sniffed
	}
	why := c.checkServerName()
	if c.sniffErr == nil && why == nil && !c.intercepts(rt) {
		c.record.setVia(viaTunnel)
		if name := c.serverName(); name != "" && name != c.target.Host {
			rt.named.Store(&policy.Target{Host: name, Port: c.target.Port})
		}
		if c.opening.Protocol != sniff.Other {
			rt.carries.Store(cargoWeb)
		}
		if c.gateway.catchUp(rt); c.client.ctx.Err() != nil {
			t.abandon(c.record)
			return nil, nil
		}
		return nil, t.finish(c.record)
	}
	if t != nil {
		t.abandon(c.record)
		rt.carries.Store(cargoRead)
	}
	if c.sniffErr != nil || why != nil {
		return why, c.sniffErr
	}
	c.record.setVia(viaForward)
	return nil, c.serveInside(nil)
}

// serveInspected dials nothing itself, so no byte passes unread.
func (c *connect) serveInspected() (*refusal, error) {
	if !c.awaitOpening(c.patience()) {
		_ = c.client.Close()
		return uninspectable(c.target), nil
	}
	if c.sniffErr != nil || len(c.opening.Bytes) == 0 {
		return nil, c.sniffErr
	}
	if c.opening.Protocol == sniff.Other {
		return uninspectable(c.target), nil
	}
	if why := c.checkServerName(); why != nil {
		return why, nil
	}
	return nil, c.serveInside(nil)
}

// patience is how long a client gets to begin TLS or HTTP when nothing else can pass.
func (c *connect) patience() time.Duration {
	if c.target.Port == httpsPort || c.target.Port == httpPort {
		return webRefusalWait
	}
	return refusalWait
}

func (c *connect) openingWait(rt *route) time.Duration {
	if rt.forwarded() {
		return refusalWait // the upstream proxy is likely to refuse a tunnel
	}
	return speakFirstWait
}

func (c *connect) mayIntercept(rt *route) bool { return len(rt.credentials) > 0 || rt.forwarded() }

// intercepts includes plain HTTP, which gets no credential but could fetch
// one that the host has kept.
func (c *connect) intercepts(rt *route) bool {
	return len(rt.credentials) > 0 && c.opening.Protocol != sniff.Other || rt.forwarded() && c.opening.Protocol == sniff.HTTP
}
