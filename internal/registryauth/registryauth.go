// Package registryauth names and reads the logins that `sbx login`, `sbx secret
// set --registry` and Docker store. Reading one needs no daemon.
package registryauth

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/secret"
)

const (
	httpsPort   = 443
	maxUsername = 256
	maxEndpoint = 2048

	hub         = "docker.io"
	hubAPI      = "registry-1.docker.io"
	hubIndex    = "index.docker.io"
	hubEndpoint = "https://auth.docker.io/token"
)

// Login returns the host's login for a registry, given as HOST or HOST:PORT:
// that of `sbx login`, else the one for the host alone, else the one that all
// sandboxes share. If there is none, it reads only the index, and creates nothing.
func Login(h home.Home, host string) (username, password string, ok bool, err error) {
	host, unusable := Host(host)
	if unusable != nil {
		return "", "", false, nil //nolint:nilerr // nothing can be stored under such a name
	}
	store := secret.Open(secret.Options{Folder: h.SecretsFolder()})
	for _, login := range []secret.Registry{{Host: host, Session: true}, {Host: host}, {Host: host, Shared: true}} {
		key := Key("", login)
		entry, found, err := store.Find("", key.Service, key.Kind)
		if err != nil {
			return "", "", false, err
		}
		if found {
			password, err := store.Get(key)
			return Username(entry.Registry), password, err == nil, err
		}
	}
	return "", "", false, nil
}

// Session describes the login of `sbx login`.
func Session(username string) secret.Registry {
	return secret.Registry{Host: hub, Username: username, Session: true}
}

// Key is where a login, as [Clean] returns it, is stored.
func Key(sandboxID string, login secret.Registry) secret.Key {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %t", login.Host, login.Shared))
	if login.Session {
		sum = sha256.Sum256([]byte(login.Host + " session"))
	}
	return secret.Key{Scope: sandboxID, Service: fmt.Sprintf("registry-%x", sum[:16]), Kind: secret.KindRegistry}
}

// Username gives a login that is a token alone the name that Basic authentication needs.
func Username(login secret.Registry) string { return cmp.Or(login.Username, "token") }

// Host returns the one spelling of a registry's address. The error does not
// repeat the text, which may hold a password.
func Host(text string) (string, error) {
	text = strings.TrimSuffix(strings.TrimPrefix(text, "https://"), "/")
	target, err := policy.ParseTarget(text, httpsPort)
	if err != nil || strings.ContainsAny(text, "/@") {
		return "", hint.With(errors.New("a registry is named by HOST or HOST:PORT, with no path, user or wildcard"), "write it like registry.example.com")
	}
	host := strings.TrimSuffix(target.String(), ":443")
	if slices.Contains([]string{hubAPI, hubIndex}, host) {
		return hub, nil
	}
	return host, nil
}

// Clean checks a login, and spells its host as [Host] does.
func Clean(login secret.Registry) (_ secret.Registry, err error) {
	if login.Host, err = Host(login.Host); err != nil {
		return login, err
	}
	if len(login.Username) > maxUsername || strings.ContainsFunc(login.Username, func(r rune) bool { return r == ':' || unicode.IsControl(r) }) {
		return login, hint.With(fmt.Errorf("a registry's user name is up to %d characters, with no colon or control character", maxUsername),
			"give --username the name alone, and the password on standard input")
	}
	if login.Session && (login.Shared || login.Host != hub) {
		return login, errors.New("the login of `sbx login` is for Docker Hub, and for this machine alone")
	}
	if login.AuthEndpoint != "" {
		_, _, err = parseEndpoint(login.AuthEndpoint)
	}
	return login, err
}

func parseEndpoint(text string) (target policy.Target, path string, err error) {
	address, err := url.Parse(text)
	if err == nil && address.Scheme == "https" && address.User == nil && len(text) <= maxEndpoint && !strings.ContainsAny(text, "?#") {
		if target, err = policy.ParseTarget(address.Host, httpsPort); err == nil {
			return target, cmp.Or(address.EscapedPath(), "/"), nil
		}
	}
	return target, "", hint.With(errors.New("an authentication endpoint is an https:// URL with no user, query or fragment"),
		"copy the realm from the registry's WWW-Authenticate header, such as https://auth.example.com/token")
}

// Covers reports whether a login may be sent to a target: to any path if path
// is "", else to that one alone.
func Covers(login secret.Registry, target policy.Target) (path string, ok bool) {
	host, endpoint := login.Host, login.AuthEndpoint
	if host == hub {
		host, endpoint = hubAPI, cmp.Or(endpoint, hubEndpoint)
	}
	if own, err := policy.ParseTarget(host, httpsPort); err == nil && own == target {
		return "", true
	}
	issuer, path, err := parseEndpoint(endpoint)
	return path, err == nil && issuer == target
}
