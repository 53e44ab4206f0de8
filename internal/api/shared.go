package api

import (
	"context"
	"net/http"

	"github.com/sbx/sbx/client"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/secret"
)

// NewSharedClient returns a client of the `sbx serve` to which host takes every request.
func NewSharedClient(host http.RoundTripper) *Client {
	c := &Client{transport: host, shared: true}
	c.public = client.Client{URL: "http://sbx", Transport: handshaking{c}}
	return c
}

// ByReference reports whether a shared daemon must load a kit itself: it takes
// nobody's word for where bytes came from, and has its own built-in kits.
func ByReference(source kit.Source) bool {
	return source.Origin.Kind == kit.OriginBuiltin || kit.IsRemote(source.Reference)
}

func (c *Client) outgoingKits(sources []kit.Source) []kit.Source {
	if !c.shared {
		return sources
	}
	var sent []kit.Source
	for _, source := range sources {
		if ByReference(source) {
			source = kit.Source{Reference: source.Reference}
		}
		sent = append(sent, source)
	}
	return sent
}

// outgoing is a request's body as this client's daemon takes it.
func (c *Client) outgoing(body any) any {
	switch request := body.(type) {
	case CreateRequest:
		request.Kits = c.outgoingKits(request.Kits)
		return request
	case ChangeRequest:
		if request.Kits = c.outgoingKits(request.Kits); request.Add != nil {
			request.Add = &c.outgoingKits([]kit.Source{*request.Add})[0]
		}
		return request
	}
	return body
}

// SecretsInUse is [Client.Secrets], but of a shared daemon's it has only names and kinds.
func (c *Client) SecretsInUse(ctx context.Context) ([]Secret, error) {
	if !c.shared {
		return c.Secrets(ctx)
	}
	names, err := call[[]SecretName](ctx, c, http.MethodGet, "/v1/secret-names", nil)
	var secrets []Secret
	for _, name := range names {
		if name.Kind == "api-key" {
			name.Kind = ""
		}
		secrets = append(secrets, Secret{Service: name.Name, Kind: secret.Kind(name.Kind), Sandbox: name.Sandbox, UpdatedAt: name.UpdatedAt})
	}
	return secrets, err
}
