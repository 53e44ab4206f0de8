package api

import (
	"context"
	"net/http"
)

// ProxyHeader carries the caller's proxy variables, as query-escaped JSON.
const ProxyHeader = "Sbx-Proxy-Variables"

// ProxyPasswordRequest stores the password in an upstream proxy's URL as a secret.
type ProxyPasswordRequest struct {
	URL string `json:"url"`
}

// SetProxyPassword stores the password that url holds.
func (c *Client) SetProxyPassword(ctx context.Context, url string) error {
	return c.do(ctx, http.MethodPost, "/v1/proxy-passwords", ProxyPasswordRequest{url}, nil)
}

// DropProxyPasswords deletes the passwords of proxies that no setting names.
func (c *Client) DropProxyPasswords(ctx context.Context) error {
	return c.do(ctx, http.MethodDelete, "/v1/proxy-passwords", nil, nil)
}

// Page is a sign-in page that a sandbox may have opened in the user's browser.
type Page struct {
	// URL is https, at a host that the sandbox's policy allows.
	URL string `json:"url"`
	// Warning says why the page's callback will not reach the sandbox.
	Warning string `json:"warning,omitempty"`
}

// NextPage waits until the sandbox asks for a page. The caller is to open it.
func (c *Client) NextPage(ctx context.Context, name string) (Page, error) {
	return call[Page](ctx, c, http.MethodPost, sandboxPath(name)+"/pages", nil)
}
