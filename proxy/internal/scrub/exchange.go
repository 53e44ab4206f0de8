package scrub

import (
	"errors"
	"io"
	"net/http"
	"strings"
)

// Exchange scrubs the response to one request.
type Exchange struct {
	// Tap, if set, gets a copy of the decoded and scrubbed body.
	Tap io.Writer

	scrubber *Scrubber
	wanted   *byteRange
	part     *window
	codings  []coding
	messages bool
}

// Begin changes a request's header so that the response can be read: it
// withdraws offers of codings and protocols that would hide a secret.
// A nil Scrubber removes nothing, and serves only to decode for a Tap.
func (s *Scrubber) Begin(header http.Header) *Exchange {
	acceptReadableCodings(header)
	for _, name := range []string{"Grpc-Accept-Encoding", "Connect-Accept-Encoding"} {
		if header[name] != nil {
			header.Set(name, "identity")
		}
	}
	header.Del("Sec-Websocket-Extensions")
	if !isWebSocket(header) {
		header.Del("Upgrade")
		header.Del("Connection")
	}
	if s == nil {
		return &Exchange{}
	}
	return &Exchange{scrubber: s, wanted: widenRange(header, int64(s.longest))}
}

func isWebSocket(header http.Header) bool {
	return strings.EqualFold(header.Get("Upgrade"), "websocket")
}

// Response scrubs the head of res and fits it to what [Exchange.CopyBody]
// writes. After an error, which may quote res, nothing may be passed on.
func (e *Exchange) Response(res *http.Response) (err error) {
	defer e.scrubber.Header(res.Trailer)
	defer e.scrubber.Header(res.Header)
	if res.StatusCode == http.StatusSwitchingProtocols {
		if !isWebSocket(res.Header) || res.Header.Get("Sec-Websocket-Extensions") != "" {
			return errors.New("the host switched to a protocol that cannot be checked for secrets")
		}
		return nil
	}
	if res.Body != http.NoBody && res.ContentLength != 0 && res.Request.Method != http.MethodHead {
		if e.codings, err = codingsOf(res.Header); err != nil {
			return err
		}
	}
	if res.StatusCode == http.StatusPartialContent {
		if len(e.codings) > 0 {
			return errors.New("a part of a compressed response cannot be checked for secrets")
		}
		if e.wanted != nil {
			e.part, err = e.wanted.narrow(res)
		}
		return err
	}
	if len(e.codings) > 0 {
		res.ContentLength = -1
		res.Header.Del("Content-Length")
		dropDigests(res.Header)
	}
	e.messages = res.StatusCode == http.StatusOK && hasMessages(res.Header.Get("Content-Type"))
	return nil
}

func hasMessages(contentType string) bool {
	base, _, _ := strings.Cut(contentType, "+")
	return base == "application/grpc" || base == "application/grpc-web" || base == "application/connect"
}

// dropDigests removes checksums of bytes that the client does not get.
func dropDigests(header http.Header) {
	header.Del("Content-Md5")
	header.Del("Content-Digest")
}

// CopyBody copies the response's body through buf without the secrets, in
// the content coding that it came in.
func (e *Exchange) CopyBody(dst io.Writer, body io.Reader, buf []byte) error {
	if e.part != nil {
		e.part.dst, dst = dst, e.part
	}
	return recode(dst, body, e.codings, func(dst io.Writer, src io.Reader) error {
		if e.Tap != nil {
			dst = tapped{dst, e.Tap}
		}
		if e.scrubber == nil {
			_, err := io.CopyBuffer(dst, struct{ io.Reader }{src}, buf)
			return err
		}
		if e.messages {
			return e.scrubber.copyMessages(dst, src, buf)
		}
		return e.scrubber.Copy(dst, src, buf)
	})
}

// tapped serves the client first, and the tap even if the client has left.
type tapped struct{ client, tap io.Writer }

func (t tapped) Write(p []byte) (int, error) {
	n, err := t.client.Write(p)
	_, _ = t.tap.Write(p)
	return n, err
}
