package imageregistry

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
)

const mostRedirects = 10

// guard refuses what the registry's client allows: plain HTTP to a private
// address, and redirects without end.
type guard struct {
	http.RoundTripper
	// local says that the registry is on loopback. No other may lead to plain HTTP there.
	local bool
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	err := g.check(request)
	if err == nil {
		return g.RoundTripper.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, err
}

func (g guard) check(request *http.Request) error {
	if request.URL.Scheme != "https" && (!g.local || !isLoopback(request.URL)) {
		return errors.New("only a registry on this machine may go without TLS")
	}
	for redirects := 0; request != nil && request.Response != nil; request = request.Response.Request {
		if redirects++; redirects > mostRedirects {
			return fmt.Errorf("it redirects more than %d times", mostRedirects)
		}
	}
	return nil
}

func isLoopback(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname())
	return address.IsLoopback() || u.Hostname() == "localhost"
}
