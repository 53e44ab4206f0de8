package front

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
)

// daemonPatience is how long a request waits for a daemon that is starting.
const daemonPatience = 20 * time.Second

var errOldDaemon = errors.New("the daemon is an older build, which knows no keys")

type keyInContext struct{}

func (s *server) newProxy() *httputil.ReverseProxy {
	own := http.Header{}
	api.Describe(own, &s.Caller, s.Proxy)
	if s.Pass != nil {
		own.Set(api.ConsoleHeader, "true")
	}
	return &httputil.ReverseProxy{
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // it tells only of streams that were cut, as their clients know
		Transport: repeating{&http.Transport{
			// A kept connection could be to a daemon that has since been killed.
			DisableKeepAlives: true, DisableCompression: true,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				ctx, cancel := context.WithTimeout(ctx, daemonPatience)
				defer cancel()
				conn, err := s.Connect(ctx)
				if err != nil {
					return nil, err
				}
				return &daemonConn{Conn: conn, closed: make(chan struct{})}, nil
			},
		}},
		Rewrite: func(r *httputil.ProxyRequest) {
			out := r.Out
			out.URL.Scheme, out.URL.Host, out.URL.User, out.Host, out.Trailer = "http", "sbx", nil, "sbx", nil
			out.URL.Path, out.URL.RawPath = api.KeyedPrefix+r.In.URL.Path, api.KeyedPrefix+r.In.URL.EscapedPath()
			for name := range out.Header {
				if strings.HasPrefix(name, "Sbx-") || name == "Authorization" || name == "X-Api-Key" || name == "Cookie" || name == "Expect" {
					delete(out.Header, name)
				}
			}
			for name, values := range own {
				out.Header.Set(name, values[0])
			}
			out.Header.Set(api.KeyHeader, out.Context().Value(keyInContext{}).(string))
		},
		ModifyResponse: func(response *http.Response) error {
			if response.Header.Get(api.KeyHeader) == "" {
				return errOldDaemon
			}
			response.Header.Del(api.KeyHeader)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			r = r.Clone(r.Context())
			r.URL.Path = strings.TrimPrefix(r.URL.Path, api.KeyedPrefix)
			explain(r, err).write(w)
		},
	}
}

func explain(r *http.Request, err error) *refusal {
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(r, large.Limit)
	}
	if errors.Is(err, errOldDaemon) {
		return refuse(http.StatusServiceUnavailable, api.CodeUnavailable, "the server's owner must run: sbx daemon restart", "%v", err)
	}
	return refuse(http.StatusServiceUnavailable, api.CodeUnavailable, "try again; if it lasts, the server's owner finds the cause with: sbx daemon logs",
		"the daemon did not answer").after(time.Second)
}

// repeating asks again what is safe to ask twice, if the daemon ended before it answered.
type repeating struct{ http.RoundTripper }

func (t repeating) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(r)
	if err != nil && r.Method == http.MethodGet && r.Body == nil && r.Context().Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
		time.Sleep(checkEvery)
		return t.RoundTripper.RoundTrip(r)
	}
	return response, err
}
