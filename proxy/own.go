package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sbx/sbx/policy"
)

// RoundTrip makes an https request of the caller's own, under the sandbox's
// policy, upstream proxy and log. Nothing is injected, mediated, scrubbed or
// decompressed. It may be called from inside [Sandbox.Credentials]. A denial
// is an error that holds the text of the 403.
//
// Such a request may spend a token that works once. So a later change of the
// policy does not cut it, and [Gateway.Close] gives it 30 seconds to finish.
func (g *Gateway) RoundTrip(r *http.Request) (*http.Response, error) {
	res, err := g.roundTrip(r.Clone(r.Context()))
	if err != nil && r.Body != nil {
		_ = r.Body.Close()
	}
	return res, err
}

func (g *Gateway) roundTrip(out *http.Request) (*http.Response, error) {
	if out.URL.Scheme != "https" {
		return nil, fmt.Errorf("sbx makes its own requests only over https, and the URL of %s has the scheme %q", out.URL.Host, out.URL.Scheme)
	}
	target, err := policy.ParseTarget(out.URL.Host, httpsPort)
	if err != nil {
		return nil, err
	}
	if !g.enter() {
		return nil, errGatewayClosed
	}
	record := g.newRecord(viaForward)
	request := requestOf(out, out.URL.EscapedPath())
	record.Host, record.Port, record.Note = target.Host, target.Port, "made by sbx itself"
	record.Method, record.Path = clip(out.Method), clip(request.Path)

	ctx, cancel := context.WithCancelCause(out.Context())
	release := context.AfterFunc(g.outbound, func() { cancel(errGatewayClosed) })
	rt, why := g.findRoute(ctx, attempt{target: target, request: request, lookups: new(atomic.Pointer[lookup])})
	record.setDecision(rt.decision)
	sent, received := &requestBody{r: out.Body}, &requestBody{}
	finish := sync.OnceFunc(func() {
		record.BytesSent, record.BytesReceived = sent.n.Load(), received.n.Load()
		g.recordEnd(record)
		release()
		cancel(nil)
		g.working.Done()
	})
	if why != nil {
		record.setRefusal(why)
		finish()
		return nil, errors.New(strings.TrimSpace(why.text))
	}
	if out.Host = ""; out.Body != nil && out.Body != http.NoBody {
		out.Body = readCloser{sent, out.Body.Close}
	}
	res, err := g.poolFor(rt, true).RoundTrip(out.WithContext(ctx))
	if err != nil {
		record.setRefusal(unreachable(target, err))
		finish()
		return nil, err
	}
	body := res.Body
	record.Status, received.r = res.StatusCode, body
	context.AfterFunc(ctx, finish)
	res.Body = readCloser{received, func() error { defer finish(); return body.Close() }}
	return res, nil
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }
