package proxy

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/policy"
)

// The values of [Record.Via].
const (
	viaForward     = "forward"
	viaTunnel      = "forward-bypass"
	viaTransparent = "transparent"
)

// Record describes one CONNECT, or one request that the proxy read. It holds
// no secret, but its texts come from the sandbox: escape them for display.
type Record struct {
	// ID is unique, except that an Open record is followed by a final one
	// with the same ID, which replaces it.
	ID       string
	Time     time.Time
	Duration time.Duration
	// Open marks the start of a connection or of a streamed response.
	Open               bool
	SandboxID, Sandbox string
	Host               string
	Port               uint16
	// Via is "forward" (intercepted or plain HTTP), "forward-bypass" (a
	// tunnel) or "transparent" (captured from a client that knows no proxy).
	Via string
	// Method and Path, which has no query, are empty for a connection.
	Method, Path string
	Status       int
	Allowed      bool
	// Rule is the name of the rule that decided, or else its ID.
	Rule, Reason string
	// DenyKind is the Kind of a denial: one of package policy's, or
	// "uninspectable", "misdirected", "limit" or "error".
	DenyKind string
	// Note tells of something done that the user may not expect.
	Note string
	// Credential names the services whose credentials were injected.
	Credential string
	// BytesSent and BytesReceived are seen from the sandbox. They count a
	// tunnel's bytes or a request's bodies, so an intercepted connection has none.
	BytesSent, BytesReceived int64
	Error                    string
}

func (g *Gateway) newRecord(via string) *Record {
	return &Record{
		ID:   g.proxy.idPrefix + strconv.FormatUint(g.proxy.lastID.Add(1), 10),
		Time: time.Now(), SandboxID: g.sandbox.ID, Sandbox: g.sandbox.Name, Via: via,
	}
}

func (g *Gateway) recordStart(r *Record) {
	started := *r
	started.Open = true
	g.proxy.config.Record(started)
}

func (g *Gateway) recordEnd(r *Record) {
	r.Duration = time.Since(r.Time)
	r.Reason, r.Error = clip(r.Reason), clip(r.Error)
	g.proxy.config.Record(*r)
}

func (r *Record) setDecision(d policy.Decision) {
	r.Allowed, r.Reason, r.DenyKind, r.Rule = d.Allowed, d.Reason, d.Kind, ""
	if d.Rule != nil {
		r.Rule = cmp.Or(d.Rule.Name, d.Rule.ID)
	}
}

func (r *Record) setRefusal(why *refusal) {
	r.Status = why.status
	if why.denial != nil {
		r.setDecision(*why.denial)
	}
	if why.cause != nil {
		r.Error = why.cause.Error()
	}
}

// setVia keeps the label of a captured connection.
func (r *Record) setVia(via string) {
	if r.Via != viaTransparent {
		r.Via = via
	}
}

func clip(text string) string {
	if len(text) <= maxLoggedText {
		return text
	}
	return strings.ToValidUTF8(text[:maxLoggedText], "") + "…"
}
