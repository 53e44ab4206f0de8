// Package sharedhost reaches the `sbx serve` that SBX_HOST names. Start with [Find].
// None of its errors holds the key.
package sharedhost

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sbx/sbx/internal/apikey"
	"github.com/sbx/sbx/internal/hint"
)

// The variables, beside [apikey.Variable].
const (
	Variable          = "SBX_HOST"
	CAVariable        = "SBX_CA_FILE"
	AllowHTTPVariable = "SBX_ALLOW_HTTP"
	// PinVariable is the URL that SBX_HOST must have, in a command stored for git or ssh.
	PinVariable = "SBX_REMOTE_OF"
)

const connectPatience = 15 * time.Second

// Host is an [http.RoundTripper] that takes every request to one server, with the key.
type Host struct {
	address   url.URL
	key       string
	transport *http.Transport
	// answered tells a connection that was lost from one that never worked.
	answered atomic.Bool
}

// Find reads the variables, and connects to nothing.
func Find(getenv func(string) string) (*Host, error) {
	address, err := parse(getenv(Variable))
	if err != nil {
		return nil, err
	}
	if address.Scheme == "http" && !isLoopback(address.Hostname()) && getenv(AllowHTTPVariable) != "1" {
		return nil, hint.With(fmt.Errorf("%s is plain HTTP to another machine, so your key and files would travel in clear", Variable),
			"use https://, or a tunnel such as `kubectl port-forward`; on a network that you trust, set %s=1", AllowHTTPVariable)
	}
	h := &Host{address: address, key: strings.TrimSpace(getenv(apikey.Variable))}
	const getKey = "its owner makes one with: sbx api-key create NAME"
	if h.key == "" {
		return nil, hint.With(fmt.Errorf("%s names the shared daemon at %s, but %s is not set", Variable, h, apikey.Variable), getKey+". To use this machine, unset %s", Variable)
	}
	if strings.ContainsFunc(h.key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, hint.With(fmt.Errorf("%s holds a character that no key has", apikey.Variable), "set it to the key alone; "+getKey)
	}
	roots, err := readRoots(getenv(CAVariable))
	if err != nil {
		return nil, err
	}
	// With its own TLS settings, the transport keeps to HTTP/1.1, whose upgrade an attach needs.
	h.transport = &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectPatience}).DialContext, TLSHandshakeTimeout: connectPatience, IdleConnTimeout: 5 * time.Second,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, DisableCompression: true,
	}
	if address.Scheme == "https" { // a proxy would read the key of a plain request
		h.transport.Proxy = http.ProxyFromEnvironment
	}
	return h, nil
}

// String is the server's URL, in one spelling.
func (h *Host) String() string { return h.address.String() }

// Pin is the NAME=value entry for a stored command. That holds no key, and does not set
// SBX_HOST either, which would send this server the key that a shell has for another.
func (h *Host) Pin() string { return PinVariable + "=" + h.String() }

// parse never repeats the text, which may hold a key by mistake.
func parse(text string) (url.URL, error) {
	address, err := url.Parse(strings.TrimSpace(text))
	var problem string
	switch {
	case err != nil:
		problem = "it is not a URL"
	case address.Scheme != "https" && address.Scheme != "http" || address.Opaque != "":
		problem = "it does not start with https:// or http://"
	case address.User != nil:
		problem = "it holds a login, whose place is " + apikey.Variable
	case !isHostName(address.Hostname()):
		problem = "it names no host"
	case !isPort(address.Port()):
		problem = "its port is not between 1 and 65535"
	case address.Path != "" && address.Path != "/" || address.RawQuery != "" || address.Fragment != "":
		problem = "it has more after the host and port"
	default:
		host := strings.ToLower(address.Hostname())
		if strings.Contains(host, ":") {
			host = "[" + host + "]"
		}
		return url.URL{Scheme: address.Scheme, Host: strings.TrimSuffix(host+":"+address.Port(), ":")}, nil
	}
	return url.URL{}, hint.With(fmt.Errorf("%s is malformed: %s", Variable, problem), "write it as https://HOST:PORT, or unset it to use this machine")
}

func isHostName(name string) bool {
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Zone() == ""
	}
	return name != "" && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789.-_") == ""
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil && port > 0
}

func isLoopback(name string) bool {
	address, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && address.IsLoopback()
}

// readRoots returns nil, which means the system's, without a file.
func readRoots(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	roots := x509.NewCertPool()
	certificates, err := os.ReadFile(file)
	if err == nil && !roots.AppendCertsFromPEM(certificates) {
		err = errors.New(file + " holds no certificate")
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("%s: %w", CAVariable, err), "name a PEM file with the CA of the server's certificate")
	}
	return roots, nil
}
