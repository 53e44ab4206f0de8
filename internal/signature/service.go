package signature

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
)

const (
	publicFulcio    = "https://fulcio.sigstore.dev"
	publicRekor     = "https://rekor.sigstore.dev"
	publicTimestamp = "https://timestamp.sigstore.dev/api/v1/timestamp"
	publicIssuer    = "https://oauth2.sigstore.dev/auth"

	requestTimeout = 30 * time.Second
)

// Service says which Sigstore to use. The zero value is the public one.
//
// With a private FulcioURL no other URL defaults to the public service, which
// would publish the signer's identity.
type Service struct {
	FulcioURL    string
	RekorURL     string // of a log with Rekor's v1 API
	TimestampURL string // the whole URL that RFC 3161 requests are posted to
	OIDCIssuer   string // for the browser flow
	OIDCClientID string // "sigstore" if empty

	// TrustedRoot is JSON. If empty, the public root is fetched through TUF
	// and kept under CacheDir.
	TrustedRoot []byte
	CacheDir    string
	Transport   http.RoundTripper // http.DefaultTransport if nil
	Offline     bool

	tufRoot []byte // replaces the built-in TUF root in tests
}

// forSigning fills in the defaults and checks that the URLs make a whole service.
func (s Service) forSigning(useLog bool) (Service, error) {
	if s.Offline {
		return s, errors.New("keyless signing needs the network; signing with a key does not")
	}
	if s.FulcioURL == "" && len(s.TrustedRoot) > 0 {
		trusted, err := parseRoot(s.TrustedRoot)
		if err != nil {
			return s, err
		}
		if !slices.ContainsFunc(trusted.FulcioCertificateAuthorities(), isPublicAuthority) {
			return s, errors.New("the trusted root is that of a private Sigstore, but no Fulcio URL is set")
		}
	}
	s.FulcioURL = strings.TrimRight(cmp.Or(s.FulcioURL, publicFulcio), "/")
	s.OIDCClientID = cmp.Or(s.OIDCClientID, "sigstore")
	if s.FulcioURL == publicFulcio {
		s.RekorURL = cmp.Or(s.RekorURL, publicRekor)
		s.TimestampURL = cmp.Or(s.TimestampURL, publicTimestamp)
		s.OIDCIssuer = cmp.Or(s.OIDCIssuer, publicIssuer)
	} else if len(s.TrustedRoot) == 0 {
		return s, fmt.Errorf("%w: a private Fulcio needs one", ErrNoTrustedRoot)
	}
	switch {
	case useLog && s.RekorURL == "":
		return s, errors.New("a private Fulcio is set, but no Rekor URL")
	case !useLog && s.TimestampURL == "":
		return s, errors.New("keyless signing without a transparency log needs the URL of a timestamp authority")
	}
	return s, errors.Join(checkURL("Fulcio", s.FulcioURL), checkURL("Rekor", s.RekorURL),
		checkURL("timestamp authority", s.TimestampURL), checkURL("OIDC issuer", s.OIDCIssuer))
}

func isPublicAuthority(authority root.CertificateAuthority) bool {
	fulcio, ok := authority.(*root.FulcioCertificateAuthority)
	return ok && fulcio.URI == publicFulcio
}

// checkURL keeps identity tokens off unencrypted networks.
func checkURL(name, address string) error {
	if address == "" {
		return nil
	}
	if parsed, err := url.Parse(address); err == nil && parsed.Host != "" {
		ip, _ := netip.ParseAddr(parsed.Hostname())
		loopback := ip.IsLoopback() || parsed.Hostname() == "localhost"
		if parsed.Scheme == "https" || parsed.Scheme == "http" && loopback {
			return nil
		}
	}
	return fmt.Errorf("the %s URL %q must start with https:// (or http:// for a loopback address)", name, address)
}

// client returns a client whose requests end with ctx, which several of the
// Sigstore libraries do not pass on.
func (s Service) client(ctx context.Context) *http.Client {
	next := s.Transport
	if next == nil {
		next = http.DefaultTransport
	}
	return &http.Client{Transport: boundTransport{ctx, next}}
}

type boundTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t boundTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(t.ctx, requestTimeout)
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	response.Body = cancelOnClose{response.Body, cancel}
	return response, nil
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}
