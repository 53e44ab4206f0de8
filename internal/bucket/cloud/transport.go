//go:build disable_grpc_modules

package cloud

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

func tuned(transport *http.Transport) *http.Transport {
	transport = transport.Clone()
	// An object that is stored compressed must arrive as it is.
	transport.DisableCompression, transport.MaxIdleConnsPerHost = true, 16
	proxy := transport.Proxy
	transport.Proxy = func(request *http.Request) (*url.URL, error) {
		// A machine's own credentials are on its link, where no proxy can fetch them.
		if address, err := netip.ParseAddr(request.URL.Hostname()); proxy == nil || err == nil && address.IsLinkLocalUnicast() {
			return nil, nil
		}
		return proxy(request)
	}
	return transport
}

// stalled ends a request. Its methods keep Amazon's and Azure's SDKs from waiting again.
type stalled struct {
	host  string
	limit time.Duration
}

func (s stalled) Error() string      { return fmt.Sprintf("%s was silent for %s", s.host, s.limit) }
func (stalled) RetryableError() bool { return false }
func (stalled) NonRetriable()        {}

// watched ends a request in which nothing moves for too long. A deadline would
// end large transfers too.
type watched struct {
	send  func(*http.Request) (*http.Response, error)
	limit time.Duration
}

func (w watched) Do(request *http.Request) (*http.Response, error) { return w.RoundTrip(request) }

func (w watched) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	stall := stalled{request.URL.Host, w.limit}
	timer := time.AfterFunc(w.limit, func() { cancel(stall) })
	defer timer.Stop()
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = sent{request.Body, func() {
			if timer.Stop() {
				timer.Reset(w.limit)
			}
		}}
	}
	response, err := w.send(request)
	if err != nil {
		defer cancel(nil)
		return nil, causeOr(ctx, err)
	}
	response.Body = received{ctx, cancel, response.Body, stall}
	return response, nil
}

func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil && err != nil {
		return context.Cause(ctx)
	}
	return err
}

type sent struct {
	io.ReadCloser
	moved func()
}

func (s sent) Read(p []byte) (int, error) {
	s.moved()
	return s.ReadCloser.Read(p)
}

// received counts only the time spent in Read, so a slow caller is no stall.
type received struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	body   io.ReadCloser
	stall  stalled
}

func (r received) Read(p []byte) (int, error) {
	defer time.AfterFunc(r.stall.limit, func() { r.cancel(r.stall) }).Stop()
	n, err := r.body.Read(p)
	return n, causeOr(r.ctx, err)
}

func (r received) Close() error {
	defer r.cancel(nil)
	return r.body.Close()
}
