package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy/internal/sniff"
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
	// A client that resolved the name itself connects to an address. That must
	// not lead around the name's HTTP rules or mediator.
	if c.targetIsAddress() {
		named := policy.Target{Host: name, Port: c.target.Port}
		rules, err := c.gateway.policy()
		if d := rules.Decide(named); err == nil && d.Allowed && !d.Inspect && c.gateway.mediatorFor(named) == nil && !c.gateway.mustRead(named) {
			return nil
		}
	}
	return misdirected(c.target, "TLS server name", c.opening.ServerName)
}

// explain gives the client a refusal, if it speaks a protocol that can carry one.
func (c *connect) explain(why *refusal) {
	if c.awaitOpening(c.patience()) && c.opening.Protocol != sniff.Other {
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
