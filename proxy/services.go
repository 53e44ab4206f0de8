package proxy

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy/internal/sniff"
)

// isServicesHost accepts the name under which agents know the MCP gateway, too.
func isServicesHost(host string) bool { return host == ServicesHost || host == "mcp-"+ServicesHost }

func servicesDecision() policy.Decision {
	return policy.Decision{Allowed: true, Reason: "answered by sbx itself"}
}

// servicesTarget reports whether a request without a full URL, sent straight
// to the proxy's port, is meant for the services.
func (g *Gateway) servicesTarget(r *http.Request) (policy.Target, bool) {
	t, _ := policy.ParseTarget(r.Host, httpPort)
	addr, _ := netip.ParseAddr(t.Host)
	local := g.sandbox.Services != nil && (addr.IsLoopback() || t.Host == "localhost")
	return policy.Target{Host: ServicesHost, Port: t.Port}, isServicesHost(t.Host) || local
}

func servicesNeedPlainHTTP() *refusal {
	return malformed(errors.New(ServicesHost + " speaks only plain HTTP; use http://"))
}

// serveServices serves a CONNECT, which is how captured plain HTTP arrives.
func (c *connect) serveServices() {
	c.record.Host, c.record.Port = c.target.Host, c.target.Port
	c.record.setVia(viaForward)
	c.record.setDecision(servicesDecision())
	c.accept()
	if c.awaitOpening(headerTimeout) && c.opening.Protocol == sniff.HTTP {
		_ = c.serveInside(nil) // only TLS can fail
		c.gateway.recordEnd(c.record)
		return
	}
	why := servicesNeedPlainHTTP()
	c.record.setRefusal(why)
	c.gateway.recordEnd(c.record)
	c.explain(why)
}

func (g *Gateway) serveServices(w http.ResponseWriter, r *http.Request, record *Record) {
	record.setDecision(servicesDecision())
	body, answer := &requestBody{r: r.Body}, &recordingWriter{ResponseWriter: w}
	defer func() {
		record.Status, record.BytesSent, record.BytesReceived = cmp.Or(answer.status, http.StatusOK), body.n.Load(), answer.written
		g.recordEnd(record)
	}()
	if g.sandbox.Services == nil {
		http.NotFound(answer, r)
		return
	}
	r = r.WithContext(r.Context())
	r.Body = body
	g.sandbox.Services.ServeHTTP(answer, r)
}

// recordingWriter notes what a handler answers.
type recordingWriter struct {
	http.ResponseWriter
	status  int
	written int64
}

func (w *recordingWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *recordingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	w.written += int64(n)
	return n, err
}

func (w *recordingWriter) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func (w *recordingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
