package daemon

import (
	"context"
	"path/filepath"

	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/kit"
)

// kitRemote is how the daemon itself fetches kits, with the cache that the CLI fills.
func (d *daemon) kitRemote(current *settings.Settings, shell upstream.Variables) kit.Remote {
	return kit.Remote{
		CacheDir: filepath.Join(d.home.CacheFolder(), "kits"), Transport: upstream.Transport(current, shell, d.secrets.Get),
		RegistryLogin: func(_ context.Context, host string) (username, password string, ok bool, err error) {
			return registryauth.Login(d.home, host)
		},
	}
}
