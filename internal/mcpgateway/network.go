package mcpgateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
)

// Network returns a new transport with the company's proxy, and the names whose address the user has fixed.
type Network func() (*http.Transport, map[string]netip.Addr, error)

const trustIt = "if you trust the server, register it with: sbx mcp add --skip-ssrf-check"

func checkPublic(address netip.Addr) error {
	address = address.Unmap().WithZone("")
	// Among these are ranges that carry an IPv4 address, and those of clouds' own services.
	reserved := []string{"0.0.0.0/8", "100.64.0.0/10", "168.63.129.16/32", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "::/96", "64:ff9b::/32", "2002::/16", "fec0::/10"}
	if !address.IsGlobalUnicast() || address.IsPrivate() || slices.ContainsFunc(reserved, func(block string) bool { return netip.MustParsePrefix(block).Contains(address) }) {
		return hint.With(fmt.Errorf("%s is not a public address", address), trustIt)
	}
	return nil
}

// checkAddress refuses what it can without a look-up.
func checkAddress(s api.MCPServer, address *url.URL) error {
	if s.SkipSSRFCheck {
		return nil
	}
	host := hostOf(address)
	if literal, err := netip.ParseAddr(host); err == nil && checkPublic(literal) != nil || strings.HasSuffix("."+host, ".localhost") {
		return hint.With(fmt.Errorf("%s is not a public address", host), trustIt)
	}
	if address.Scheme != "https" {
		return hint.With(fmt.Errorf("%s would be reached without TLS", host), "use https://, or "+trustIt)
	}
	return nil
}

func hostOf(address *url.URL) string {
	return strings.TrimSuffix(strings.ToLower(address.Hostname()), ".")
}

// guard keeps a server, and whatever it points to, from leading the host to a private address.
type guard struct {
	server api.MCPServer
	fixed  map[string]netip.Addr
	// checked dials only public addresses, and usual is for all that need or allow no such check.
	usual, checked *http.Transport
}

func newClient(s api.MCPServer, network Network) (*http.Client, error) {
	usual, fixed, err := network()
	if err != nil {
		return nil, err
	}
	if s.DisableHTTP2 {
		usual.Protocols = new(http.Protocols)
		usual.Protocols.SetHTTP1(true)
	}
	checked := usual.Clone()
	checked.Proxy = nil
	checked.DialContext = (&net.Dialer{Timeout: connectTimeout, Control: func(_, target string, _ syscall.RawConn) error {
		address, _ := netip.ParseAddrPort(target) // the zero address is refused
		return checkPublic(address.Addr())
	}}).DialContext
	return &http.Client{Transport: &guard{s, fixed, usual, checked}, CheckRedirect: stayAtOrigin}, nil
}

func stayAtOrigin(next *http.Request, before []*http.Request) error {
	const most = 5
	if first := before[0].URL; len(before) > most || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return hint.With(errors.New("the server redirects to another host, or too often"), "register the URL at which it answers")
	}
	return nil
}

func (g *guard) RoundTrip(r *http.Request) (*http.Response, error) {
	transport, err := g.choose(r)
	if err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	response, err := transport.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessage)
	}
	return response, err
}

func (g *guard) choose(r *http.Request) (*http.Transport, error) {
	if _, isFixed := g.fixed[hostOf(r.URL)]; isFixed || g.server.SkipSSRFCheck {
		return g.usual, checkAddress(g.server, r.URL)
	}
	if err := checkAddress(g.server, r.URL); err != nil || g.usual.Proxy == nil {
		return g.checked, err
	}
	if proxy, err := g.usual.Proxy(r); proxy == nil {
		return g.checked, err
	}
	// The company's proxy dials. Where only it can resolve names, its own rules are the check.
	ctx, cancel := context.WithTimeout(r.Context(), lookupTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", r.URL.Hostname())
	for _, address := range addresses {
		if err := checkPublic(address); err != nil {
			return nil, err
		}
	}
	return g.usual, nil
}

func (g *guard) CloseIdleConnections() {
	g.usual.CloseIdleConnections()
	g.checked.CloseIdleConnections()
}

// signer adds a server's credentials to the requests for it.
type signer struct {
	registry *Registry
	server   api.MCPServer
	plain    *http.Client
	mask     *mask
}

var errNeedsSignIn = errors.New("it refuses the credentials, or wants a sign-in")

func (s signer) RoundTrip(r *http.Request) (*http.Response, error) {
	refused := ""
	for {
		c, err := s.registry.fresh(r.Context(), s.server, s.plain, refused, s.mask)
		if err != nil {
			return nil, err
		}
		signed := r.Clone(r.Context())
		for name, value := range c.Headers {
			signed.Header.Set(name, value)
		}
		if c.Login != nil {
			signed.Header.Set("Authorization", "Bearer "+c.Login.Token.AccessToken)
		}
		if refused != "" {
			if signed.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err := s.plain.Transport.RoundTrip(signed)
		if err != nil || response.StatusCode != http.StatusUnauthorized {
			return response, err
		}
		response.Body.Close()
		if refused != "" || c.Login == nil || c.Login.Token.RefreshToken == "" || r.GetBody == nil {
			return nil, signInAgain(s.server, errNeedsSignIn)
		}
		refused = c.Login.Token.AccessToken
	}
}

func signInAgain(s api.MCPServer, err error) error {
	return hint.With(err, "check its headers, or run: sbx mcp auth %s", s.Name)
}
