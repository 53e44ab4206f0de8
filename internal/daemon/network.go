package daemon

import (
	"context"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sbx/sbx/internal/apiport"
	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/template"
	"github.com/sbx/sbx/proxy"
)

// network follows the settings that say where names lead and whom to trust.
type network struct {
	settings *settings.Watcher

	mu           sync.Mutex
	look         atomicfile.Look
	readFrom     *settings.Settings
	fileStamps   string
	current      proxy.Network
	certificates []byte
	apiPorts     *apiport.Guard
}

func (n *network) forProxy() (proxy.Network, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	err := n.refresh()
	return n.current, err
}

// trusted returns the host's own CAs and the extra ones, as PEM.
func (n *network) trusted() ([]byte, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	err := n.refresh()
	return n.certificates, err
}

func (n *network) refresh() error {
	current, err := n.settings.Current()
	if err != nil {
		return err
	}
	if current == n.readFrom && n.look.Recent() {
		return nil
	}
	look, files := atomicfile.NewLook(), current.Strings(settings.NetworkExtraCAs)
	stamps := stampFiles(files)
	if current == n.readFrom && stamps == n.fileStamps {
		n.look = look
		return nil
	}
	certificates, err := template.HostCertificates()
	if err != nil {
		return err
	}
	for _, file := range files {
		extra, err := settings.ReadCertificates(file)
		if err != nil {
			return hint.With(fmt.Errorf("setting %s: %w", settings.NetworkExtraCAs, err), "%s", current.RestoreAdvice(settings.NetworkExtraCAs))
		}
		certificates = slices.Concat(certificates, extra)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificates)
	n.readFrom, n.fileStamps, n.certificates = current, stamps, certificates
	if n.apiPorts == nil {
		n.apiPorts = &apiport.Guard{Folder: home.Home{Folder: filepath.Dir(n.settings.Path())}.APIPortsFolder()}
	}
	n.current = proxy.Network{Hosts: current.Hosts(), Roots: roots, Reserved: n.apiPorts.Reserved}
	return nil
}

// stampFiles changes when one of the files does.
func stampFiles(files []string) string {
	var stamps strings.Builder
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			fmt.Fprint(&stamps, info.ModTime().UnixNano(), info.Size())
		}
		stamps.WriteByte(';')
	}
	return stamps.String()
}

// loadAuthority returns this home's own CA, which is made on first use.
func loadAuthority(ctx context.Context, state *store.Store) (*proxy.Authority, error) {
	const separator = "\n\n"
	stored, err := state.Fact(ctx, "proxy-ca", func() (string, error) {
		authority, err := proxy.NewAuthority()
		if err != nil {
			return "", err
		}
		key, err := authority.KeyPEM()
		return strings.TrimSpace(string(authority.CertificatePEM())) + separator + string(key), err
	})
	if err != nil {
		return nil, err
	}
	certificate, key, _ := strings.Cut(stored, separator)
	return proxy.ParseAuthority([]byte(certificate+"\n"), []byte(key))
}
