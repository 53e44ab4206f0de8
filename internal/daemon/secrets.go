package daemon

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/secret"
)

func (d *daemon) secretRoutes() routeTable {
	return routeTable{
		"GET /v1/secrets":    answer(d.listSecrets),
		"POST /v1/secrets":   answerBody(d.setSecret),
		"DELETE /v1/secrets": answer(d.removeSecret),
	}
}

func (d *daemon) listSecrets(*http.Request) ([]api.Secret, error) {
	entries, err := d.secrets.List()
	if err != nil {
		return nil, err
	}
	kind, err := d.secrets.Kind()
	if err != nil {
		return nil, err
	}
	secrets := []api.Secret{}
	for _, stored := range entries {
		scope, err := d.sandboxes.findScope(stored.Scope)
		if err != nil || stored.Kind == secret.KindMCP {
			continue // its sandbox is being removed, or `sbx mcp` manages it
		}
		secrets = append(secrets, d.describeSecret(stored, scope.scopeName(), kind))
	}
	return secrets, nil
}

func (d *daemon) describeSecret(stored secret.Entry, sandbox, store string) api.Secret {
	described := api.Secret{
		Service: stored.Service, Kind: stored.Kind, Sandbox: sandbox, UpdatedAt: stored.UpdatedAt, Store: store,
		Source: stored.Source, Refresh: stored.Refresh,
	}
	switch stored.Kind {
	case secret.KindCustom:
		described.Custom = &stored.Custom
	case secret.KindRegistry:
		described.Registry = &stored.Registry
	case secret.KindProxy:
		for _, key := range settings.ProxyKeys() {
			address, err := settings.ParseProxyURL(setting(d, (*settings.Settings).String, key))
			if err == nil && upstream.PasswordKey(address) == stored.Key {
				described.Proxy, _ = upstream.SplitPassword(address)
			}
		}
	}
	return described
}

func (d *daemon) setSecret(r *http.Request, request api.SecretRequest) (api.Secret, error) {
	return d.storeSecret(r.Context(), request)
}

func (d *daemon) storeSecret(ctx context.Context, request api.SecretRequest) (api.Secret, error) {
	scope, err := d.sandboxes.findScope(request.Sandbox)
	if err != nil {
		return api.Secret{}, err
	}
	entries, err := d.secrets.List()
	if err != nil {
		return api.Secret{}, err
	}
	key, content, err := readSecretRequest(request, scope.scopeID(), entries)
	if err != nil {
		return api.Secret{}, invalid(err)
	}
	if at := slices.IndexFunc(entries, func(e secret.Entry) bool { return e.Key == key }); at >= 0 && !request.Overwrite {
		return api.Secret{}, refuse(api.CodeExists, "pass --force to replace it", "a secret for %s is already stored", entries[at].Name())
	}
	d.timeline.Scrub()
	if err := d.secrets.Put(key, content); err != nil {
		return api.Secret{}, err
	}
	d.secretChanged(key)
	d.emitSecret(ctx, scope, key, event.Saved)
	stored, _, err := d.secrets.Find(key.Scope, key.Service, key.Kind)
	if err != nil {
		return api.Secret{}, err
	}
	store, err := d.secrets.Kind()
	return d.describeSecret(stored, scope.scopeName(), store), err
}

func readSecretRequest(request api.SecretRequest, scope string, entries []secret.Entry) (key secret.Key, content secret.Content, err error) {
	switch {
	case request.Custom == nil && request.Registry == nil:
		key, err = secret.Key{Scope: scope, Service: request.Service}, secret.CheckService(request.Service)
	case request.Service == "" && request.Registry == nil:
		key, content.Custom, err = placeCustom(*request.Custom, scope, entries)
	case request.Service == "" && request.Custom == nil && request.Source == nil:
		request.Registry.Shared = request.Registry.Shared || scope != ""
		content.Registry, err = registryauth.Clean(*request.Registry)
		key = registryauth.Key(scope, content.Registry)
	default:
		err = errors.New("a secret is for one of a service, custom hosts and a registry, and a registry's has no source")
	}
	if err == nil && request.Source != nil {
		content.Source, content.Expires, err = request.Source, request.Expires, request.Source.Check()
	}
	if err == nil && (request.Source == nil || request.Value != "") {
		content.Value, err = secret.CleanValue([]byte(request.Value))
	}
	return key, content, err
}

func (d *daemon) removeSecret(r *http.Request) (struct{}, error) {
	service := r.FormValue("service")
	if err := secret.CheckService(service); err != nil {
		return struct{}{}, invalid(err)
	}
	scope, err := d.sandboxes.findScope(r.FormValue("sandbox"))
	if err != nil {
		return struct{}{}, err
	}
	key := secret.Key{Scope: scope.scopeID(), Service: service, Kind: secret.Kind(r.FormValue("kind"))}
	d.timeline.Scrub()
	switch err = d.secrets.Delete(key); {
	case errors.Is(err, secret.ErrNotFound):
		err = refuse(api.CodeNotFound, "list them with `sbx secret ls`; a sandbox's own needs --sandbox", "no secret for %s is stored in that scope", service)
	case err == nil:
		d.secretChanged(key)
		d.emitSecret(r.Context(), scope, key, event.Removed)
	}
	return struct{}{}, err
}

// secretChanged reaches what does not ask the store for each request: the
// chosen upstream proxy, and tunnels that were opened with nothing to inject.
func (d *daemon) secretChanged(key secret.Key) {
	if key.Kind == secret.KindProxy {
		d.proxyPasswords.Add(1)
		return
	}
	for _, e := range d.sandboxes.all() {
		if key.Scope == "" || key.Scope == e.id {
			e.gateway.Recheck()
		}
	}
}
