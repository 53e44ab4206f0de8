package daemon

import (
	"context"
	"errors"
	"slices"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/secret"
)

// customCredentials returns the custom secrets that a sandbox may send to a target.
func (d *daemon) customCredentials(ctx context.Context, sandboxID string, t policy.Target) ([]proxy.Credential, error) {
	entries, err := d.secrets.CustomFor(sandboxID)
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
	return credentials, nil
}

// customVariables maps the variables of a sandbox's custom secrets to their placeholders.
func (d *daemon) customVariables(sandboxID string) (map[string]string, error) {
	entries, err := d.secrets.CustomFor(sandboxID)
	variables := map[string]string{}
	for _, stored := range entries {
		if stored.Custom.Variable != "" {
			variables[stored.Custom.Variable] = stored.Custom.Placeholder
		}
	}
	return variables, err
}
