package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"oras.land/oras-go/v2/errdef"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/cache"
	"github.com/sbx/sbx/kit/internal/transfer"
)

// Repository is one repository of a registry, for one goroutine.
type Repository struct {
	Reference Reference
	// Transport and Login may be nil.
	Transport http.RoundTripper
	Login     func(ctx context.Context, host string) (username, password string, ok bool, err error)
	Cache     cache.Shelf
	Offline   bool
	Observer  transfer.Observer

	remote *remote.Repository
	// storeErr is why Docker's credential store gave nothing.
	storeErr error
}

// do runs one step against the registry, with retries.
func (r *Repository) do(ctx context.Context, step func(*remote.Repository) error) error {
	if r.Offline {
		return transfer.ErrOffline
	}
	return r.explain(r.Observer.Retry(ctx, func() error {
		if r.remote == nil {
			r.remote = r.connect(ctx)
		}
		err := step(r.remote)
		if transfer.TransientStatus(statusOf(err)) {
			return transfer.Transient(err)
		}
		return err
	}))
}

func (r *Repository) connect(ctx context.Context) *remote.Repository {
	transport := transfer.Watched(r.Transport)
	return &remote.Repository{
		Reference: orasregistry.Reference{Registry: r.Reference.Host, Repository: r.Reference.Path},
		PlainHTTP: isPlainLoopback(ctx, transport, r.Reference.Host),
		Client: &auth.Client{
			Client: &http.Client{Transport: transport}, Header: http.Header{"User-Agent": {"sbx"}},
			Cache: auth.NewCache(), Credential: r.credential,
		},
		MaxMetadataBytes: MaxManifestBytes, ReferrerListMaxPages: maxReferrerPages,
		// Most registries refuse to delete, and an old index does no harm.
		SkipReferrersGC: true,
	}
}

// isPlainLoopback is true only if the server does not speak TLS at all. A bad
// certificate stays an error.
func isPlainLoopback(ctx context.Context, transport http.RoundTripper, host string) bool {
	address := url.URL{Scheme: "https", Host: host, Path: "/v2/"}
	if !transfer.IsLoopback(address.Hostname()) {
		return false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return false
	}
	response, err := transport.RoundTrip(request)
	if err == nil {
		_ = response.Body.Close()
		return false
	}
	var certificate *tls.CertificateVerificationError
	return !errors.As(err, &certificate)
}

func (r *Repository) credential(ctx context.Context, host string) (auth.Credential, error) {
	if host != r.remote.Reference.Host() {
		return auth.EmptyCredential, nil
	}
	if r.Login != nil {
		if username, password, ok, err := r.Login(ctx, r.Reference.Host); ok || err != nil {
			return auth.Credential{Username: username, Password: password}, err
		}
	}
	// A broken helper must not keep anyone from a public kit.
	var found auth.Credential
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err == nil {
		found, err = credentials.Credential(store)(ctx, host)
	}
	r.storeErr = err
	return found, nil
}

func statusOf(err error) int {
	var response *errcode.ErrorResponse
	if errors.As(err, &response) {
		return response.StatusCode
	}
	return 0
}

func (r *Repository) explain(err error) error {
	host := r.Reference.Host
	switch status := statusOf(err); {
	case status == http.StatusUnauthorized, status == http.StatusForbidden, errors.Is(err, auth.ErrBasicCredentialNotFound):
		err = fmt.Errorf("%s refuses access: the login is missing or wrong, or the repository is not open to it", host)
		if r.storeErr != nil {
			// The cause may quote the stored value.
			err = fmt.Errorf("%w (Docker's config.json or its credential helper failed)", err)
		}
		if host == "docker.io" {
			return hint.With(err, "check the name, and sign in with: sbx login")
		}
		return hint.With(err, "check the name, and store a login with: sbx secret set --registry %s (or docker login %[1]s)", host)
	case status == http.StatusNotFound, errors.Is(err, errdef.ErrNotFound):
		return hint.With(fmt.Errorf("%w: %s has no such repository, tag or digest", transfer.ErrNotFound, host), "check the name and the tag")
	}
	return err
}
