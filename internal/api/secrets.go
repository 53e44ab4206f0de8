package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Secret describes a stored secret. No route returns a value.
type Secret struct {
	Service string `json:"service"`
	// Sandbox is empty for a global secret.
	Sandbox   string    `json:"sandbox,omitempty"`
	UpdatedAt time.Time `json:"updated_at"`
	// Store is keyring or file.
	Store string `json:"store"`
}

// SecretRequest stores a secret. Without Overwrite, replacing one is refused
// with [CodeExists].
type SecretRequest struct {
	Service   string `json:"service"`
	Sandbox   string `json:"sandbox,omitempty"`
	Value     string `json:"value"`
	Overwrite bool   `json:"overwrite,omitempty"`
}

// Secrets lists every secret, the global ones first.
func (c *Client) Secrets(ctx context.Context) ([]Secret, error) {
	return call[[]Secret](ctx, c, http.MethodGet, "/v1/secrets", nil)
}

// SetSecret stores a secret, which applies at once.
func (c *Client) SetSecret(ctx context.Context, request SecretRequest) (Secret, error) {
	return call[Secret](ctx, c, http.MethodPost, "/v1/secrets", request)
}

// RemoveSecret deletes a sandbox's secret or, with no sandbox, a global one.
func (c *Client) RemoveSecret(ctx context.Context, sandbox, service string) error {
	query := url.Values{"sandbox": {sandbox}, "service": {service}}
	return c.do(ctx, http.MethodDelete, "/v1/secrets?"+query.Encode(), nil, nil)
}
