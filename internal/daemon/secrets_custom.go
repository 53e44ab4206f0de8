package daemon

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/secret"
)

// vitalVariables would break every process if they held a placeholder.
const vitalVariables = "PATH HOME USER SHELL BASH_ENV LD_PRELOAD HTTP_PROXY HTTPS_PROXY NO_PROXY SSL_CERT_FILE"

// placeCustom completes a custom secret, and says where it goes. Its variable
// identifies it within a scope or, if it has none, its placeholder does.
func placeCustom(custom secret.Custom, scope string, entries []secret.Entry) (secret.Key, secret.Custom, error) {
	// The placeholder that running processes hold stays good. Global entries come first.
	current := ""
	for _, other := range entries {
		if custom.Variable != "" && other.Custom.Variable == custom.Variable && (other.Scope == "" || other.Scope == scope) {
			current = other.Custom.Placeholder
		}
	}
	custom.Placeholder = secret.Placeholder(custom.Placeholder, current)
	sum := sha256.Sum256([]byte(custom.Variable + "=" + cmp.Or(custom.Variable, custom.Placeholder)))
	key := secret.Key{Scope: scope, Service: fmt.Sprintf("custom-%x", sum[:8]), Kind: secret.KindCustom}
	if err := custom.Check(); err != nil {
		return key, custom, err
	}
	if slices.Contains(strings.Fields(vitalVariables), strings.ToUpper(custom.Variable)) {
		return key, custom, hint.With(fmt.Errorf("a sandbox needs its own %s", custom.Variable), "give --env another name")
	}
	for _, other := range entries {
		if other.Scope == scope && other.Key != key && other.Custom.Placeholder == custom.Placeholder {
			return key, custom, hint.With(fmt.Errorf("the custom secret %s has that placeholder already", other.Name()),
				"choose another, or remove that secret with: sbx secret rm --placeholder %s", custom.Placeholder)
		}
	}
	var hosts []string
	for _, host := range custom.Hosts {
		pattern, err := policy.ParsePattern(host)
		if err != nil {
			return key, custom, fmt.Errorf("--host: %w", err)
		}
		if !slices.Contains(hosts, pattern.String()) {
			hosts = append(hosts, pattern.String())
		}
	}
	custom.Hosts = hosts
	return key, custom, nil
}

// customCredentials returns what a sandbox may send to a target beside its
// kits' credentials: custom secrets, and logins to registries.
func (d *daemon) customCredentials(ctx context.Context, e *entry, t policy.Target) ([]proxy.Credential, error) {
	entries, err := d.secrets.CustomFor(e.id, e.ties.SecretScopes...)
	if err != nil {
		return nil, err
	}
	matches := func(host string) bool {
		pattern, err := policy.ParsePattern(host)
		return err == nil && pattern.Match(t)
	}
	var credentials []proxy.Credential
	for _, stored := range entries {
		if !slices.ContainsFunc(stored.Custom.Hosts, matches) {
			continue
		}
		value, err := d.secrets.Resolve(ctx, stored.Key)
		if errors.Is(err, secret.ErrNotFound) {
			continue // it has just been removed
		} else if err != nil {
			return nil, err
		}
		credentials = append(credentials, proxy.Credential{Service: stored.Name(), Secret: value, Placeholder: stored.Custom.Placeholder, Swap: true})
	}
	logins, err := d.registryCredentials(e.id, t)
	return append(credentials, logins...), err
}

func (d *daemon) registryCredentials(sandboxID string, t policy.Target) ([]proxy.Credential, error) {
	entries, err := d.secrets.RegistriesFor(sandboxID)
	if err != nil {
		return nil, err
	}
	var credentials []proxy.Credential
	for _, stored := range entries {
		path, covered := registryauth.Covers(stored.Registry, t)
		if !covered {
			continue
		}
		password, err := d.secrets.Get(stored.Key)
		if errors.Is(err, secret.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		// The client goes on with the token that the registry issues, which must pass.
		credentials = append(credentials, proxy.Credential{
			Service: stored.Name(), Username: registryauth.Username(stored.Registry), Secret: password, Path: path, KeepForeign: true,
		})
	}
	return credentials, nil
}

// customVariables maps the variables of a sandbox's custom secrets to their placeholders.
func (d *daemon) customVariables(e *entry) (map[string]string, error) {
	entries, err := d.secrets.CustomFor(e.id, e.ties.SecretScopes...)
	variables := map[string]string{}
	for _, stored := range entries {
		if stored.Custom.Variable != "" {
			variables[stored.Custom.Variable] = stored.Custom.Placeholder
		}
	}
	return variables, err
}
