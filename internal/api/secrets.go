package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/sbx/sbx/secret"
)

// Secret describes a stored secret. No route returns a value, or a source's text.
type Secret struct {
	// Service is a name of the daemon's making, but for an API key or a login.
	Service string `json:"service"`
	// Kind is empty for an API key.
	Kind secret.Kind `json:"kind,omitempty"`
	// Sandbox is empty for a global secret.
	Sandbox   string    `json:"sandbox,omitempty"`
	UpdatedAt time.Time `json:"updated_at"`
	// Store is keyring or file.
	Store string `json:"store"`
	// Source is command or ref for a secret that is fetched.
	Source   string           `json:"source,omitempty"`
	Refresh  time.Duration    `json:"refresh_ns,omitempty"`
	Custom   *secret.Custom   `json:"custom,omitempty"`
	Registry *secret.Registry `json:"registry,omitempty"`
	// Proxy is the URL of the setting that uses a proxy's password.
	Proxy string `json:"proxy,omitempty"`
}

// SecretRequest stores a secret, for one of Service, Custom and Registry.
// Without Overwrite, replacing one is refused with [CodeExists].
type SecretRequest struct {
	Service string `json:"service"`
	// Custom has a template for its placeholder, as [secret.Placeholder] takes.
	Custom   *secret.Custom   `json:"custom,omitempty"`
	Registry *secret.Registry `json:"registry,omitempty"`
	Sandbox  string           `json:"sandbox,omitempty"`
	// Value and Expires are optional beside a Source: what it has just given.
	Value   string    `json:"value"`
	Expires time.Time `json:"expires,omitzero"`
	// Source is run on the host, as the daemon's user.
	Source    *secret.Source `json:"source,omitempty"`
	Overwrite bool           `json:"overwrite,omitempty"`
}

// Secrets lists every secret, the global ones first. It runs no source.
func (c *Client) Secrets(ctx context.Context) ([]Secret, error) {
	return call[[]Secret](ctx, c, http.MethodGet, "/v1/secrets", nil)
}

// SetSecret stores a secret, which applies at once.
func (c *Client) SetSecret(ctx context.Context, request SecretRequest) (Secret, error) {
	return call[Secret](ctx, c, http.MethodPost, "/v1/secrets", request)
}

// RemoveSecret deletes the secret that has this one's sandbox, service and kind.
func (c *Client) RemoveSecret(ctx context.Context, stored Secret) error {
	query := url.Values{"sandbox": {stored.Sandbox}, "service": {stored.Service}, "kind": {string(stored.Kind)}}
	return c.do(ctx, http.MethodDelete, "/v1/secrets?"+query.Encode(), nil, nil)
}
