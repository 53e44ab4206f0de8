package api

import (
	"context"
	"net/http"
)

// PortsRequest names ports as [[HOST_IP:]HOST_PORT:]SANDBOX_PORT[/PROTOCOL].
type PortsRequest struct {
	Ports []string `json:"ports"`
}

// PublishPorts opens all of the ports or none, now and at every later start. It
// starts a stopped sandbox.
func (c *Client) PublishPorts(ctx context.Context, name string, specs []string) ([]Port, error) {
	return call[[]Port](ctx, c, http.MethodPost, sandboxPath(name)+"/ports/publish", PortsRequest{specs})
}

// UnpublishPorts closes for good every port that the specs describe.
func (c *Client) UnpublishPorts(ctx context.Context, name string, specs []string) ([]Port, error) {
	return call[[]Port](ctx, c, http.MethodPost, sandboxPath(name)+"/ports/unpublish", PortsRequest{specs})
}
