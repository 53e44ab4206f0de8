package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"
)

// outgoing returns the client's request as the host is to see it.
func (x *exchange) outgoing(r *http.Request) *http.Request {
	rt := x.route
	// A shallow copy shares the trailers, which the server fills in later.
	out := r.WithContext(x.traceInterim(x.ctx))
	address := *r.URL
	address.Scheme, address.Host, address.User = "http", rt.target.String(), nil
	if !rt.plain {
		address.Scheme = "https"
	}
	keepPath(&address, rt.request.Path)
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
	// After an upgrade to h2c, say, requests would pass unjudged.
	protocol := r.Header.Get("Upgrade")
	if protocol != "" && (!rt.needsInspection() || strings.EqualFold(protocol, "websocket")) &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", protocol)
	}
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // or net/http adds its own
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

// keepPath makes net/http send path unchanged. After "//" it can only do so
// if the characters that a URL may not hold are escaped.
func keepPath(address *url.URL, path string) {
	if address.EscapedPath() == path {
		return
	}
	if !strings.HasPrefix(path, "//") && !strings.Contains(path, " ") {
		address.Opaque = path
		return
	}
	var escaped strings.Builder
	for _, c := range []byte(path) {
		if c > ' ' && c <= '~' && !strings.ContainsRune("\"#<>\\^`{|}", rune(c)) {
			escaped.WriteByte(c)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", c)
		}
	}
	address.RawPath = escaped.String()
}
