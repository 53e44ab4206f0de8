package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/secret"
)

// fetchSecrets runs approved sources, each at most once.
func (e *environment) fetchSecrets(ctx context.Context) (requests []api.SecretRequest, err error) {
	for _, service := range slices.Sorted(maps.Keys(e.Secrets)) {
		request, err := fetchDeclared(ctx, "secrets."+service, service, e.Secrets[service])
		if err != nil {
			return nil, err
		}
		request.Service = service
		requests = append(requests, request)
	}
	return requests, nil
}

// fetchLogins returns logins that are not shared, and so stay out of the sandbox's proxy.
func (e *environment) fetchLogins(ctx context.Context) (requests []api.SecretRequest, err error) {
	for _, host := range slices.Sorted(maps.Keys(e.Registries)) {
		fetch := func(key string, declared envfile.Secret) (api.SecretRequest, error) {
			declared.Snapshot = true // a stored login has no source
			return fetchDeclared(ctx, "registries."+host+"."+key, host, declared)
		}
		declared, login := e.Registries[host], secret.Registry{Host: host}
		if declared.Username != nil {
			username, err := fetch("username", *declared.Username)
			if err != nil {
				return nil, err
			}
			login.Username = username.Value
		}
		if login, err = registryauth.Clean(login); err != nil {
			return nil, hint.With(fmt.Errorf("registries.%s: %w", host, err), "correct it in the environment file")
		}
		request, err := fetch("secret", declared.Secret)
		if err != nil {
			return nil, err
		}
		request.Registry = &login
		requests = append(requests, request)
	}
	return requests, nil
}

// fetchDeclared fills in a value, a source or both. key says where it is declared.
func fetchDeclared(ctx context.Context, key, name string, declared envfile.Secret) (request api.SecretRequest, err error) {
	switch source := declared.Source(os.Environ()); {
	case source == nil:
		request.Value, err = secret.CleanValue([]byte(declared.Value))
	case declared.Snapshot:
		request.Value, _, err = source.Fetch(ctx, secret.Entry{Key: secret.Key{Service: name}})
	case declared.NoVerify:
		request.Source, err = source, source.Check()
	default:
		request.Source = source
		request.Value, request.Expires, err = source.Fetch(ctx, secret.Entry{Key: secret.Key{Service: name}})
	}
	switch {
	case ctx.Err() != nil:
		return request, context.Cause(ctx)
	case errors.As(err, new(*secret.SourceError)):
		return request, hint.With(fmt.Errorf("%s: %w", key, err), "nothing was created; try the source yourself: it runs in your home folder, with no terminal and few of your variables")
	case err != nil:
		return request, fmt.Errorf("%s: %w", key, err)
	}
	return request, nil
}

func (e *environment) addBindings() error {
	bindings := secret.NewBindings(e.state.Home.BindingsFile)
	for _, service := range slices.Sorted(maps.Keys(e.Bindings)) {
		declared := e.Bindings[service]
		if declared.APIKey != nil {
			if err := bindings.Approve(service, declared.APIKey.Domains); err != nil {
				return err
			}
		}
		if declared.OAuth != nil {
			if err := bindings.ApproveOAuth(service, declared.OAuth.Domains); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *environment) removeBindings() error {
	bindings := secret.NewBindings(e.state.Home.BindingsFile)
	for _, service := range slices.Sorted(maps.Keys(e.Bindings)) {
		if err := bindings.Remove(service); err != nil {
			return err
		}
	}
	return nil
}
