package proxy

import (
	"errors"
	"io"
	"net/http"
	"net/textproto"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/sbx/sbx/policy"
)

// serveRequest serves an absolute-form request, or one inside a session.
func (g *Gateway) serveRequest(w http.ResponseWriter, r *http.Request, client *clientConn) {
	record := g.newRecord(viaForward)
	record.Method, record.Path = clip(r.Method), clip(r.URL.EscapedPath())
	s := client.session
	if s != nil {
		record.Via, record.Host, record.Port = s.via, s.target.Host, s.target.Port
	}
	target, secure, why := targetOf(r, s)
	if why != nil {
		g.refuseRequest(w, record, why)
		return
	}
	rt, why := g.admit(r.Context(), client, target, record)
	if why != nil {
		g.refuseRequest(w, record, why)
		return
	}
	defer g.untrack(rt)

	pool := g.upstreamFor(rt, r.ProtoMajor == 2)
	x := &exchange{gateway: g, client: client, w: w, target: target, record: record, scrubber: pool.scrubberFor(rt.credentials)}
	out := x.outgoing(r, secure)
	if s != nil && s.namesAgree && !echoesRequest(r.Method) {
		record.Credential = inject(out.Header, rt.credentials)
	}
	x.run(pool.transport, out)
}

func (g *Gateway) refuseRequest(w http.ResponseWriter, record *Record, why *refusal) {
	record.setRefusal(why)
	g.recordEnd(record)
	why.write(w)
}

// targetOf says where a request goes and whether over TLS. Inside a session
// that is fixed, and the request can only agree.
func targetOf(r *http.Request, s *session) (target policy.Target, secure bool, why *refusal) {
	if r.URL.Opaque != "" || r.Method == http.MethodConnect {
		return target, false, malformed(errors.New("the request has no path"))
	}
	if s != nil {
		if named, err := policy.ParseTarget(r.Host, s.target.Port); err != nil || named != s.target || strings.Contains(r.Host, "/") {
			return target, false, misdirected(s.target, "Host header", r.Host)
		}
		return s.target, s.secure, nil
	}
	if r.URL.Scheme != "http" && r.URL.Scheme != "https" {
		return target, false, malformed(errors.New("this is a proxy; send CONNECT or a full http:// URL"))
	}
	target, err := policy.ParseTarget(r.URL.Scheme+"://"+r.URL.Host, 0)
	if err != nil {
		return target, false, malformed(err)
	}
	return target, r.URL.Scheme == "https", nil
}

// outgoing returns the client's request as the host is to see it.
func (x *exchange) outgoing(r *http.Request, secure bool) *http.Request {
	// A shallow copy shares the trailers, which the server fills in later.
	out := r.WithContext(x.traceInterim(r.Context()))
	address := *r.URL
	address.Scheme, address.Host, address.User = "http", x.target.String(), nil
	if secure {
		address.Scheme = "https"
	}
	out.URL, out.RequestURI, out.Close, out.Header = &address, "", false, r.Header.Clone()

	out.Body = nil
	if r.ContentLength != 0 {
		x.body = &requestBody{r: r.Body}
		out.Body = x.body
		if x.duplex = r.ProtoMajor == 1; x.duplex {
			_ = http.NewResponseController(x.w).EnableFullDuplex() // every net/http writer supports it
		}
	}

	removeHopByHop(out.Header)
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		out.Header.Set("Te", "trailers")
	}
	if protocol := r.Header.Get("Upgrade"); protocol != "" && httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", protocol)
	}
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // or net/http adds its own
	}
	if x.scrubber != nil {
		x.scrubbed = x.scrubber.Begin(out.Header)
	}
	return out
}

// removeHopByHop drops the fields that describe one connection (RFC 9110 section 7.6.1).
func removeHopByHop(header http.Header) {
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			header.Del(textproto.TrimString(name))
		}
	}
	for _, name := range [...]string{
		"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade",
	} {
		delete(header, name)
	}
}

// requestBody counts an upload. The transport may go on reading it after the
// response has ended, and must leave the closing to the server.
type requestBody struct {
	r             io.Reader
	n             atomic.Int64
	ended, closed atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.ended.Load() {
		return 0, io.EOF
	}
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.r.Read(p)
	b.n.Add(int64(n))
	b.ended.Store(errors.Is(err, io.EOF))
	return n, err
}

func (b *requestBody) Close() error {
	b.closed.Store(true)
	return nil
}
