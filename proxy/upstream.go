package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy/internal/hop"
)

// Upstream says which proxy of the user's network leads to a host. It never
// changes, and printing it shows no password. Nil means none.
type Upstream struct {
	// Functions, so that no verb of package fmt can reach a password.
	plain, secure func() hop.Proxy
	bypass        func(host string) bool
}

// ParseUpstream reads values such as those of http_proxy, https_proxy and
// no_proxy. It returns nil if both proxies are empty.
//
// A proxy is HOST:PORT or an http, https or socks5 URL, with any user name and
// password in it. httpProxy carries plain HTTP and httpsProxy all else; an
// empty one means direct. noProxy lists names (with their subdomains),
// .domains, addresses and ranges, each with an optional port, or is *.
func ParseUpstream(httpProxy, httpsProxy, noProxy string) (*Upstream, error) {
	plain, plainErr := hop.Parse(httpProxy)
	secure, secureErr := hop.Parse(httpsProxy)
	switch {
	case secureErr != nil:
		return nil, fmt.Errorf("invalid upstream proxy for HTTPS: %w", secureErr)
	case plainErr != nil:
		return nil, fmt.Errorf("invalid upstream proxy for HTTP: %w", plainErr)
	case plain.IsZero() && secure.IsZero():
		return nil, nil //nolint:nilnil // a nil Upstream is valid
	}
	entries := strings.FieldsFunc(noProxy, func(c rune) bool { return strings.ContainsRune(",;| \t\r\n", c) })
	for i, entry := range entries {
		entries[i] = strings.TrimSuffix(entry, ".")
		if strings.HasSuffix(entry, "]") {
			entries[i] = strings.Trim(entry, "[]")
		}
	}
	choose := (&httpproxy.Config{HTTPSProxy: "proxy.invalid", NoProxy: strings.Join(entries, ",")}).ProxyFunc()
	return &Upstream{
		plain: func() hop.Proxy { return plain }, secure: func() hop.Proxy { return secure },
		bypass: func(host string) bool {
			chosen, _ := choose(&url.URL{Scheme: "https", Host: host}) // fails only under CGI
			return chosen == nil
		},
	}, nil
}

// String names the proxies, without user names or passwords.
func (u *Upstream) String() string {
	if u == nil || u.bypass == nil {
		return "direct"
	}
	if u.plain() == u.secure() {
		return u.secure().String()
	}
	return fmt.Sprintf("%s for HTTP, %s for HTTPS", u.plain(), u.secure())
}

// ProxyFunc returns a function for [http.Transport.Proxy]. The URLs that it
// returns hold the password.
func (u *Upstream) ProxyFunc() func(*http.Request) (*url.URL, error) {
	return func(r *http.Request) (*url.URL, error) {
		if u == nil {
			return nil, nil //nolint:nilnil // net/http's way to say direct
		}
		t, err := policy.ParseTarget(r.URL.Scheme+"://"+r.URL.Host, httpsPort)
		if err != nil {
			return nil, fmt.Errorf("choose an upstream proxy: %w", err)
		}
		return u.proxyFor(t, r.URL.Scheme == "http").URL(), nil
	}
}

// proxyFor returns the zero value for a direct connection.
func (u *Upstream) proxyFor(t policy.Target, plain bool) hop.Proxy {
	switch {
	case u == nil || u.bypass == nil || strings.HasSuffix(t.Host, ".localhost") || u.bypass(t.String()):
		return hop.Proxy{}
	case plain:
		return u.plain()
	}
	return u.secure()
}
