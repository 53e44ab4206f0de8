// Package upstream chooses the company proxy that traffic must leave through,
// from the settings or else the usual variables.
package upstream

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/secret"
)

// Variables is what a shell says about proxies. It may hold a password, so it
// is never stored or logged.
type Variables struct {
	HTTP    string `json:"http,omitempty"`
	HTTPS   string `json:"https,omitempty"`
	NoProxy string `json:"no_proxy,omitempty"`
	// Override and OverrideNoProxy beat the settings, which beat the rest.
	Override        string `json:"override,omitempty"`
	OverrideNoProxy string `json:"override_no_proxy,omitempty"`
}

// ReadVariables collects the variables, in either case.
func ReadVariables(getenv func(string) string) Variables {
	get := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	return Variables{
		HTTP: cmp.Or(get("HTTP_PROXY"), get("ALL_PROXY")), HTTPS: cmp.Or(get("HTTPS_PROXY"), get("ALL_PROXY")), NoProxy: get("NO_PROXY"),
		Override: getenv(settings.ProxyVariable), OverrideNoProxy: getenv(settings.NoProxyVariable),
	}
}

// Traffic is the suffix of the settings that apply to one kind of traffic.
type Traffic string

// The kinds of [Traffic].
const (
	Sandboxes Traffic = ".sandbox"
	// Own is what sbx itself fetches.
	Own Traffic = ".daemon"
)

// Choose returns nil for direct connections. password returns what was stored
// under [PasswordKey], or wraps [secret.ErrNotFound].
func Choose(stored *settings.Settings, traffic Traffic, shell Variables, password func(secret.Key) (string, error)) (*proxy.Upstream, error) {
	setting := func(key, override, fallback string) string {
		specific, general := stored.String(key+string(traffic)), stored.String(key)
		switch {
		case !stored.Fixed(key + string(traffic)):
			return cmp.Or(override, specific, general, fallback)
		case stored.Fixed(key): // nothing of the user's may get around the administrator's file
			return cmp.Or(specific, general)
		}
		return specific
	}
	noProxy := setting(settings.NoProxy, shell.OverrideNoProxy, shell.NoProxy)
	forHTTP, forHTTPS := shell.HTTP, shell.HTTPS
	switch chosen := setting(settings.Proxy, shell.Override, ""); chosen {
	case "", settings.ProxySystem:
	case settings.ProxyDirect:
		return nil, nil
	default:
		whole, err := withPassword(chosen, password)
		if err != nil {
			return nil, err
		}
		forHTTP, forHTTPS = whole, whole
	}
	if forHTTP == "" && forHTTPS == "" {
		return nil, nil
	}
	chosen, err := proxy.ParseUpstream(forHTTP, forHTTPS, noProxy)
	if err != nil && hint.Of(err) == "" {
		err = hint.With(err, "correct the proxy variables, or overrule them: sbx settings set proxy http://HOST:PORT")
	}
	return chosen, err
}

func withPassword(address string, password func(secret.Key) (string, error)) (string, error) {
	parsed, err := settings.ParseProxyURL(address)
	if err != nil {
		return "", err
	}
	if _, given := parsed.User.Password(); given || parsed.User == nil {
		return address, nil
	}
	value, err := password(PasswordKey(parsed))
	if errors.Is(err, secret.ErrNotFound) {
		return address, nil
	} else if err != nil {
		return "", fmt.Errorf("read the proxy's password: %w", err)
	}
	// It is stored escaped, since a secret may not begin or end with a space.
	if value, err = url.QueryUnescape(value); err != nil {
		return "", hint.With(errors.New("the proxy's stored password is damaged"), "set the proxy again, with its password")
	}
	parsed.User = url.UserPassword(parsed.User.Username(), value)
	return parsed.String(), nil
}

// PasswordKey names the secret for one user at one proxy, so that pointing the
// setting elsewhere never sends the password along.
func PasswordKey(address *url.URL) secret.Key {
	sum := sha256.Sum256([]byte(address.Scheme + "://" + address.User.Username() + "@" + address.Host))
	return secret.Key{Service: fmt.Sprintf("proxy-%x", sum[:8]), Kind: secret.KindProxy}
}

// SplitPassword returns a proxy's URL without its password, and the value to
// store for it, if it has one.
func SplitPassword(address *url.URL) (public, value string) {
	password, given := address.User.Password()
	if !given {
		return address.String(), ""
	}
	stripped := *address
	stripped.User = url.User(address.User.Username())
	return stripped.String(), url.QueryEscape(password)
}
