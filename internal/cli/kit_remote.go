package cli

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/sbx/sbx/internal/cli/progress"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/sigstoreconfig"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

// kitRemote says how to reach registries and git servers. Until a kit is
// fetched, it opens no secret store and creates nothing.
func (a *app) kitRemote(offline bool) (kit.Remote, error) {
	h, stored, err := homeAndSettings()
	if err != nil {
		return kit.Remote{}, err
	}
	return kit.Remote{
		CacheDir: filepath.Join(h.CacheFolder(), "kits"), Offline: offline, Transport: ownTransport(h, stored),
		RegistryLogin: func(_ context.Context, host string) (username, password string, ok bool, err error) {
			return registryauth.Login(h, host)
		},
		Progress: a.showTransfers("Fetching"),
	}, nil
}

// sigstoreService is the Sigstore that the settings name.
func sigstoreService(offline bool) (signature.Service, error) {
	h, stored, err := homeAndSettings()
	if err != nil {
		return signature.Service{}, err
	}
	return sigstoreconfig.Service(stored, h, ownTransport(h, stored), offline)
}

func homeAndSettings() (home.Home, *settings.Settings, error) {
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return h, nil, err
	}
	stored, err := loadSettings()
	return h, stored, err
}

func ownTransport(h home.Home, stored *settings.Settings) http.RoundTripper {
	return upstream.Transport(stored, upstream.ReadVariables(os.Getenv), func(key secret.Key) (string, error) {
		return secret.Open(secret.Options{Folder: h.SecretsFolder()}).Get(key)
	})
}

// showTransfers shows one transfer at a time on stderr, as "verb reference".
func (a *app) showTransfers(verb string) func(kit.Progress) {
	var mu sync.Mutex
	var display *progress.Display
	var shown string
	return func(report kit.Progress) {
		mu.Lock()
		defer mu.Unlock()
		if display != nil && (report.Finished || report.Reference != shown) {
			display.Dismiss()
			display = nil
		}
		if report.Finished {
			return
		}
		if display == nil {
			display, shown = a.startProgress(false), report.Reference
			display.Report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: verb + " " + shown})
		}
		if report.Retrying != nil {
			display.Report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "trying again after: " + report.Retrying.Error()})
		} else if report.Done > 0 {
			display.Report(sandbox.Progress{Kind: sandbox.ProgressTransfer, Done: report.Done, Total: report.Total})
		}
	}
}
