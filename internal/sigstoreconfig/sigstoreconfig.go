// Package sigstoreconfig says which Sigstore the settings point at.
package sigstoreconfig

import (
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature"
)

// Service reads the trusted root's file, if one is set, and uses no network.
// The transport is that of upstream.Transport.
func Service(stored *settings.Settings, h home.Home, transport http.RoundTripper, offline bool) (service signature.Service, err error) {
	service = signature.Service{
		FulcioURL:    stored.String(settings.SigstoreFulcioURL),
		RekorURL:     stored.String(settings.SigstoreRekorURL),
		TimestampURL: stored.String(settings.SigstoreTimestampURL),
		OIDCIssuer:   stored.String(settings.SigstoreOIDCIssuer),
		OIDCClientID: stored.String(settings.SigstoreOIDCClientID),
		CacheDir:     filepath.Join(h.CacheFolder(), "sigstore"),
		Transport:    transport,
		Offline:      offline,
	}
	if path := stored.String(settings.SigstoreTrustedRoot); path != "" {
		if service.TrustedRoot, err = settings.ReadTrustedRoot(path); err != nil {
			return signature.Service{}, hint.With(fmt.Errorf("setting %s: %w", settings.SigstoreTrustedRoot, err),
				"%s", stored.RestoreAdvice(settings.SigstoreTrustedRoot))
		}
	}
	return service, nil
}
