//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx/sbx/policy"
)

func TestWatchGetsTheDecodedBodyAndHoldsNothingBack(t *testing.T) {
	// One host has a secret to scrub, and the other has none.
	for _, host := range []string{"api.test", "model.test"} {
		seen, more := make(chan string, 1), make(chan struct{})
		w := newWorld(t, func(g *Gateway) {
			g.sandbox.MustRead = func(to policy.Target) bool { return to.Host == "model.test" }
			g.sandbox.Watch = func(policy.Target, *http.Request) *Watch {
				var body strings.Builder
				return &Watch{Body: &body, Done: func(status int, cut bool) { seen <- fmt.Sprintf("%d %v %s", status, cut, &body) }}
			}
		})
		w.serveWeb(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			fmt.Fprintf(packed, "first\n%s\n", r.Header.Get("Authorization"))
			_ = packed.Flush()
			_ = http.NewResponseController(w).Flush()
			<-more
			panic(http.ErrAbortHandler)
		})
		res := must(w.client(true).Do(request(http.MethodPost, "https://"+host+"/", nil, "Accept-Encoding", "gzip")))
		body := must(gzip.NewReader(res.Body))
		expectText(t, body, "first\n")
		close(more)
		if _, err := io.ReadAll(body); err == nil {
			t.Error("a broken answer looked whole")
		}
		if got := <-seen; !strings.HasPrefix(got, "200 true first\n") || strings.Contains(got, secret) {
			t.Errorf("%s: the watch saw %q", host, got)
		}
	}
}

func TestMustReadCutsATunnelAndWatchAnswersForTheHost(t *testing.T) {
	var on atomic.Bool
	w := newWorld(t, func(g *Gateway) {
		g.sandbox.MustRead = func(to policy.Target) bool { return on.Load() && to.Host == "model.test" }
		g.sandbox.Watch = func(policy.Target, *http.Request) *Watch { return &Watch{Status: 400, JSON: `"spent"`} }
	})
	w.addRule(rule(policy.Allow, "192.0.2.1"))
	w.serveWeb(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") })
	for _, target := range []string{"model.test:443", "192.0.2.1:443"} {
		on.Store(false)
		tunnel := w.connectTLS(target, "model.test")
		ask(tunnel, "model.test").expect(t, 200, "served")
		on.Store(true)
		w.gateway.Recheck()
		w.awaitRecord(func(r Record) bool { return strings.HasPrefix(target, r.Host) && r.Error == errNowIntercepted.Error() })
	}
	get(w.client(false), "https://model.test/").expect(t, 400, "spent")
	ask(w.connectTLS("192.0.2.1:443", "model.test"), "model.test").expect(t, 403)
}
