package api

import (
	"context"
	"net/http"
)

// Hold keeps an ephemeral sandbox from being removed, until ctx or the daemon ends.
func (c *Client) Hold(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodPost, sandboxPath(name)+"/hold", nil, nil)
}

// Keep makes an ephemeral sandbox a lasting one.
func (c *Client) Keep(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodPost, sandboxPath(name)+"/keep", nil, nil)
}
