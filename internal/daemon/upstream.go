package daemon

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/secret"
)

// shells remembers, in memory only, the proxy variables of the command that
// last used each sandbox.
type shells struct {
	bySandbox sync.Map // ID to upstream.Variables
}

func callerVariables(r *http.Request) (variables upstream.Variables) {
	if text, err := url.QueryUnescape(r.Header.Get(api.ProxyHeader)); err == nil {
		_ = json.Unmarshal([]byte(text), &variables) // absent means none
	}
	return variables
}

// note replaces what is known. A passing command with no such variables, as
// from cron, must not cut off the agent, so it counts only if decisive.
func (s *shells) note(sandboxID string, variables upstream.Variables, decisive bool) {
	if decisive || variables != (upstream.Variables{}) {
		s.bySandbox.Store(sandboxID, variables)
	}
}

// of falls back to the shell that started the daemon, for a sandbox that no
// command has used since.
func (s *shells) of(sandboxID string) upstream.Variables {
	if variables, known := s.bySandbox.Load(sandboxID); known {
		return variables.(upstream.Variables)
	}
	return upstream.ReadVariables(os.Getenv)
}

func (d *daemon) chooseUpstream(stored *settings.Settings, variables upstream.Variables) (*proxy.Upstream, error) {
	return upstream.Choose(stored, upstream.Sandboxes, variables, d.secrets.Get)
}

// upstreamFor returns the same proxy until something changes, so that
// connections to it are reused.
func (d *daemon) upstreamFor(sandboxID string) func() (*proxy.Upstream, error) {
	type basis struct {
		stored    *settings.Settings
		variables upstream.Variables
		passwords int64
	}
	var mu sync.Mutex
	var from basis
	var chosen *proxy.Upstream
	return func() (*proxy.Upstream, error) {
		stored, err := d.settings.Current()
		if err != nil {
			return nil, err
		}
		mu.Lock()
		defer mu.Unlock()
		if now := (basis{stored, d.shells.of(sandboxID), d.proxyPasswords.Load()}); now != from {
			next, err := d.chooseUpstream(stored, now.variables)
			if err != nil {
				return nil, err
			}
			from, chosen = now, next
		}
		return chosen, nil
	}
}

func (d *daemon) upstreamRoutes() routeTable {
	return routeTable{
		"POST /v1/proxy-passwords":   answerBody(d.setProxyPassword),
		"DELETE /v1/proxy-passwords": answer(d.dropProxyPasswords),
	}
}

func (d *daemon) setProxyPassword(_ *http.Request, request api.ProxyPasswordRequest) (struct{}, error) {
	address, err := settings.ParseProxyURL(request.URL)
	if err != nil {
		return struct{}{}, invalid(err)
	}
	defer d.proxyPasswords.Add(1)
	_, value := upstream.SplitPassword(address)
	return struct{}{}, d.secrets.Set(upstream.PasswordKey(address), value)
}

// dropProxyPasswords deletes those that no setting needs any more.
func (d *daemon) dropProxyPasswords(*http.Request) (struct{}, error) {
	var needed []secret.Key
	stored, err := d.settings.Current()
	if err != nil {
		return struct{}{}, err
	}
	for _, key := range settings.ProxyKeys() {
		if address, err := settings.ParseProxyURL(stored.String(key)); err == nil {
			needed = append(needed, upstream.PasswordKey(address))
		}
	}
	entries, err := d.secrets.List()
	for _, entry := range entries {
		if err == nil && entry.Kind == secret.KindProxy && !slices.Contains(needed, entry.Key) {
			err = d.secrets.Delete(entry.Key)
		}
	}
	return struct{}{}, err
}
