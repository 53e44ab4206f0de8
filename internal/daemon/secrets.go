package daemon

import (
	"errors"
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/api"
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
		if err != nil {
			continue // its sandbox is being removed
		}
		secrets = append(secrets, api.Secret{Service: stored.Service, Sandbox: scope.scopeName(), UpdatedAt: stored.UpdatedAt, Store: kind})
	}
	return secrets, nil
}

func (d *daemon) setSecret(r *http.Request, request api.SecretRequest) (api.Secret, error) {
	if err := secret.CheckService(request.Service); err != nil {
		return api.Secret{}, invalid(err)
	}
	value, err := secret.CleanValue([]byte(request.Value))
	if err != nil {
		return api.Secret{}, invalid(err)
	}
	scope, err := d.sandboxes.findScope(request.Sandbox)
	if err != nil {
		return api.Secret{}, err
	}
	find := func() (api.Secret, error) {
		secrets, err := d.listSecrets(r)
		at := slices.IndexFunc(secrets, func(s api.Secret) bool { return s.Service == request.Service && s.Sandbox == scope.scopeName() })
		if at < 0 {
			return api.Secret{}, err
		}
		return secrets[at], nil
	}
	if old, err := find(); err != nil {
		return api.Secret{}, err
	} else if old.Service != "" && !request.Overwrite {
		return api.Secret{}, refuse(api.CodeExists, "pass --force to replace it", "a secret for %s is already stored", request.Service)
	}
	if err := d.secrets.Set(secret.Key{Scope: scope.scopeID(), Service: request.Service}, value); err != nil {
		return api.Secret{}, err
	}
	return find()
}

func (d *daemon) removeSecret(r *http.Request) (struct{}, error) {
	service := r.URL.Query().Get("service")
	if err := secret.CheckService(service); err != nil {
		return struct{}{}, invalid(err)
	}
	scope, err := d.sandboxes.findScope(r.URL.Query().Get("sandbox"))
	if err != nil {
		return struct{}{}, err
	}
	err = d.secrets.Delete(secret.Key{Scope: scope.scopeID(), Service: service})
	if errors.Is(err, secret.ErrNotFound) {
		err = refuse(api.CodeNotFound, "list them with `sbx secret ls`; a sandbox's own needs --sandbox", "no secret for %s is stored in that scope", service)
	}
	return struct{}{}, err
}
