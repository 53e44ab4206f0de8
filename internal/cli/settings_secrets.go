package cli

import (
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/secret"
)

// warnOfStoredSecrets speaks only if secrets are in another store than the one
// just chosen. It reads their index, and opens no keyring.
func (a *app) warnOfStoredSecrets(h home.Home, changed settings.Record) {
	if changed.Key != settings.SecretStore || changed.Text() == "auto" {
		return
	}
	secrets := secret.Open(secret.Options{Folder: h.SecretsFolder()})
	defer secrets.Close()
	if kind, err := secrets.Kind(); err == nil && kind != "" && kind != changed.Text() {
		a.warn("your secrets stay in the %s store, and new ones join them. To switch, remove them with `sbx secret rm --all` and set them again", kind)
	}
}
