package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sbx/sbx/proxy/internal/scrub"
)

// exchange is one allowed request and its response. Everything that the host
// sends reaches the client through here.
type exchange struct {
	ctx     context.Context
	gateway *Gateway
	client  *clientConn
	w       http.ResponseWriter
	route   *route
	record  *Record
	// exclusive says that no other request shares the client's connection.
	exclusive bool

	body   *requestBody // nil if there is none
	duplex bool         // an HTTP/1 upload that may outlast the response
	host   atomic.Pointer[ownedConn]
	// framed is the length of the body on the wire. Scrubbing may change the response's own.
	framed int64

	// Both are nil if there is nothing to scrub, but for scrubbed under a [Watch].
	scrubber *scrub.Scrubber
	scrubbed *scrub.Exchange

	mu       sync.Mutex // guards w against late interim responses
	answered bool
}

// traceInterim passes on 1xx responses. The server sends "100 Continue"
// itself, when the transport starts to read the upload.
func (x *exchange) traceInterim(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) { x.host.Store(beneathTLS(got.Conn)) },
		Got1xxResponse: func(status int, fields textproto.MIMEHeader) error {
			x.mu.Lock()
			defer x.mu.Unlock()
			if !x.answered && status > http.StatusSwitchingProtocols {
				header := http.Header(fields).Clone()
				x.scrubber.Header(header)
				maps.Copy(x.w.Header(), header)
				x.w.WriteHeader(status)
				clear(x.w.Header())
			}
			return nil
		},
	})
}

func (x *exchange) run(transport http.RoundTripper, out *http.Request) {
	res, err := transport.RoundTrip(out)
	x.mu.Lock()
	x.answered = true
	x.mu.Unlock()
	if x.body != nil {
		defer x.body.Close()
	}
	if err == nil {
		defer res.Body.Close()
		x.framed = res.ContentLength
		err = x.checkResponse(out, res)
	}
	if err != nil {
		if x.body != nil {
			x.record.BytesSent = x.body.n.Load()
		}
		x.closeIfUploading()
		x.gateway.refuseRequest(x.w, x.record, unreachable(x.route.target, x.safe(err)))
		return
	}

	x.record.Status = res.StatusCode
	if res.StatusCode == http.StatusSwitchingProtocols {
		err = x.switchProtocols(res)
	} else {
		err = x.respond(res)
	}
	if x.body != nil {
		x.record.BytesSent += x.body.n.Load()
	}
	if err != nil {
		x.record.Error = x.safe(err).Error()
	}
	x.gateway.recordEnd(x.record)
	if err != nil {
		panic(http.ErrAbortHandler) // so that a broken transfer does not look complete
	}
}

// safe returns err without any secret that it quotes from the host.
func (x *exchange) safe(err error) error {
	if cause := context.Cause(x.ctx); errors.Is(cause, errNowDenied) {
		return cause
	}
	return errors.New(x.scrubber.String(x.client.explain(err).Error()))
}

func (x *exchange) checkResponse(out *http.Request, res *http.Response) error {
	if res.StatusCode < http.StatusContinue {
		return errors.New("the response has an invalid status code")
	}
	if res.StatusCode == http.StatusSwitchingProtocols {
		_, writable := res.Body.(io.Writer)
		if !writable || out.Header.Get("Upgrade") == "" {
			return errors.New("the host switched protocols without being asked")
		}
	}
	if x.scrubbed != nil {
		return x.scrubbed.Response(res)
	}
	return nil
}

// closeIfUploading keeps the rest of an upload from being read as a request.
func (x *exchange) closeIfUploading() {
	if x.duplex && !x.body.ended.Load() {
		x.w.Header().Set("Connection", "close")
	}
}

func (x *exchange) respond(res *http.Response) error {
	removeHopByHop(res.Header)
	header := x.w.Header()
	header["Date"], header["Content-Type"] = nil, nil // or the server makes them up
	maps.Copy(header, res.Header)
	if len(res.Trailer) > 0 {
		header.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(res.Trailer)), ", "))
	}
	x.closeIfUploading()
	x.w.WriteHeader(res.StatusCode)
	if res.StatusCode == http.StatusNotModified || res.Request.Method == http.MethodHead {
		return nil // any Content-Length describes a body that is not sent
	}

	body := &responseBody{w: x.w, control: http.NewResponseController(x.w), length: res.ContentLength}
	if res.ContentLength < 0 {
		x.gateway.recordStart(x.record)
		if err := body.control.Flush(); err != nil {
			return err
		}
	}
	err := x.copyBody(body, res)
	x.record.BytesReceived = body.written
	if err != nil || len(res.Trailer) == 0 {
		return err
	}
	x.scrubber.Header(res.Trailer)
	for name, values := range res.Trailer {
		header[http.TrailerPrefix+name] = values
	}
	return nil
}

func (x *exchange) copyBody(dst io.Writer, res *http.Response) error {
	copyBody := copyPlain
	if x.scrubbed != nil {
		copyBody = x.scrubbed.CopyBody
	}
	if min(x.framed, res.ContentLength) >= bulkThreshold && res.ProtoMajor == 1 && x.exclusive && x.route.mediator == nil {
		defer x.gateway.bulkDownloads.Add(-1)
		if x.gateway.bulkDownloads.Add(1) <= maxBulkDownloads {
			return x.copyInBulk(copyBody, dst, res.Body, x.framed)
		}
	}
	return x.gateway.proxy.withBuffer(func(buf []byte) error { return copyBody(dst, res.Body, buf) })
}

// responseBody sends each write at once. The end of a body of known length
// goes out when the handler returns, together with the end of the stream.
type responseBody struct {
	w               io.Writer
	control         *http.ResponseController
	length, written int64
}

func (b *responseBody) Write(p []byte) (int, error) {
	n, err := b.w.Write(p)
	if b.written += int64(n); err == nil && b.written != b.length {
		err = b.control.Flush()
	}
	return n, err
}

// switchProtocols stops parsing HTTP and copies bytes both ways.
func (x *exchange) switchProtocols(res *http.Response) error {
	conn, rw, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(x.client.ctx, func() { _ = res.Body.Close() })()
	x.gateway.recordStart(x.record)
	if !strings.EqualFold(res.Header.Get("Upgrade"), "websocket") {
		x.route.carries.Store(cargoWeb) // h2c, say, whose requests pass unread
		x.gateway.catchUp(x.route)
	}

	_, _ = rw.WriteString("HTTP/1.1 101 Switching Protocols\r\n") // Flush reports any error
	_ = res.Header.Write(rw)
	_, _ = rw.WriteString("\r\n")
	if err := rw.Flush(); err != nil {
		return err
	}
	fromHost := copyPlain
	if x.scrubber != nil {
		fromHost = x.scrubber.CopyWebSocket
	}
	host, _ := res.Body.(io.ReadWriteCloser) // checkResponse has made sure
	client := upgradedConn{conn, io.MultiReader(bytes.NewReader(buffered(rw)), conn)}
	return x.client.explain(startTunnel(x.gateway.proxy, client, host, fromHost).finish(x.record))
}

// upgradedConn starts with the bytes that were sent right behind the request.
type upgradedConn struct {
	net.Conn
	r io.Reader
}

func (c upgradedConn) Read(p []byte) (int, error) { return c.r.Read(p) }
func (c upgradedConn) CloseWrite() error          { return closeWrite(c.Conn) }
