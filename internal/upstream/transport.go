package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/secret"
)

const connectTimeout, idleTimeout = 30 * time.Second, 30 * time.Second

// Transport carries sbx's own requests, with the company proxy, network.hosts
// and network.extraCAs. It reads no certificate or password before the first request.
func Transport(stored *settings.Settings, shell Variables, password func(secret.Key) (string, error)) http.RoundTripper {
	return lazyTransport(sync.OnceValues(func() (*http.Transport, error) { return NewTransport(stored, shell, password) }))
}

type lazyTransport func() (*http.Transport, error)

func (l lazyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := l()
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	return transport.RoundTrip(request)
}

// NewTransport is [Transport] for an SDK that wants the concrete type.
func NewTransport(stored *settings.Settings, shell Variables, password func(secret.Key) (string, error)) (*http.Transport, error) {
	chosen, err := Choose(stored, Own, shell, password)
	if err != nil {
		return nil, err
	}
	roots, err := trustedRoots(stored)
	if err != nil {
		return nil, err
	}
	hosts := stored.Hosts()
	fixed := func(name string) (netip.Addr, bool) {
		address, ok := hosts[strings.TrimSuffix(strings.ToLower(name), ".")]
		return address, ok
	}
	return &http.Transport{
		Proxy: func(request *http.Request) (*url.URL, error) {
			if _, ok := fixed(request.URL.Hostname()); ok {
				return nil, nil //nolint:nilnil // net/http's way to say direct
			}
			return chosen.ProxyFunc()(request)
		},
		DialContext: func(ctx context.Context, network, target string) (net.Conn, error) {
			if name, port, err := net.SplitHostPort(target); err == nil {
				if address, ok := fixed(name); ok {
					target = net.JoinHostPort(address.String(), port)
				}
			}
			return (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, target)
		},
		TLSClientConfig:   &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		ForceAttemptHTTP2: true, TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: idleTimeout,
	}, nil
}

func trustedRoots(stored *settings.Settings) (*x509.CertPool, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("read this host's certificate authorities: %w", err)
	}
	for _, file := range stored.Strings(settings.NetworkExtraCAs) {
		extra, err := settings.ReadCertificates(file)
		if err != nil {
			return nil, hint.With(fmt.Errorf("setting %s: %w", settings.NetworkExtraCAs, err), "%s", stored.RestoreAdvice(settings.NetworkExtraCAs))
		}
		roots.AppendCertsFromPEM(extra)
	}
	return roots, nil
}
