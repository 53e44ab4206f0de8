// Package hop speaks to the proxy of a company's network.
package hop

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"strings"

	"github.com/sbx/sbx/policy"
)

const socks = "socks5"

// Proxy is one proxy. The zero value stands for a direct connection.
type Proxy struct {
	Address        policy.Target
	scheme         string
	user, password string
}

// Parse reads a proxy's URL or HOST:PORT. Its errors quote nothing, since a
// password may be anywhere in a malformed URL.
func Parse(s string) (Proxy, error) {
	if s = strings.TrimSpace(s); s == "" {
		return Proxy{}, nil
	}
	if !strings.Contains(s, "://") {
		s = "http://" + s
	}
	malformed := errors.New("write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, " +
		`with characters such as / ? # % \ in the user name and password percent-encoded`)
	u, err := url.Parse(s)
	if err != nil {
		return Proxy{}, malformed
	}
	path := strings.ToLower(u.Path)
	if strings.HasPrefix(u.Scheme, "pac+") || u.Scheme == "file" || strings.HasSuffix(path, ".pac") || strings.HasSuffix(path, ".dat") {
		return Proxy{}, errors.New("it is a proxy auto-configuration (PAC) file, which sbx does not run; " +
			"give the proxy that the file's PROXY line names, as http://HOST:PORT")
	}
	p := Proxy{scheme: strings.TrimSuffix(u.Scheme, "h"), user: u.User.Username()}
	p.password, _ = u.User.Password()
	port, known := map[string]uint16{"http": 80, "https": 443, socks: 1080}[p.scheme]
	if !known {
		return Proxy{}, errors.New("its scheme is not supported; use http://, https:// or socks5://")
	}
	if p.Address, err = policy.ParseTarget(u.Host, port); err != nil || strings.Trim(path, "/") != "" || strings.ContainsAny(s, "?#") {
		return Proxy{}, malformed
	}
	return p, nil
}

// IsZero reports whether p stands for a direct connection.
func (p Proxy) IsZero() bool { return p.scheme == "" }

// Forwards reports whether p takes plain HTTP requests, and not only tunnels.
func (p Proxy) Forwards() bool { return !p.IsZero() && p.scheme != socks }

// String returns the URL without the user name and password.
func (p Proxy) String() string {
	if p.IsZero() {
		return "direct"
	}
	return p.scheme + "://" + p.Address.String()
}

// URL returns the URL with the password, or nil for a direct connection.
func (p Proxy) URL() *url.URL {
	if p.IsZero() {
		return nil
	}
	u := &url.URL{Scheme: p.scheme, Host: p.Address.String()}
	if p.Token() != "" {
		u.User = url.UserPassword(p.user, p.password)
	}
	return u
}

// Token returns the credentials as Basic authentication sends them, or "".
func (p Proxy) Token() string {
	if cmp.Or(p.user, p.password) == "" {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(p.user + ":" + p.password))
}
