package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/sbx/sbx/client"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/sandbox"
)

// ErrDisconnected is wrapped when the daemon cannot be reached or goes away.
var ErrDisconnected = errors.New("lost the connection to the daemon")

// Client calls a daemon. It is safe for concurrent use.
type Client struct {
	public    client.Client
	transport http.RoundTripper
	// shared says that the daemon is behind `sbx serve`.
	shared bool
	// OnBuild, if set, is given the daemon's [BuildHeader] with each answer.
	OnBuild func(build string)
	// Proxy holds the caller's proxy variables, which its sandboxes then use.
	Proxy upstream.Variables
	// SSHAgent is the caller's SSH_AUTH_SOCK.
	SSHAgent string
	// Caller, if set, goes with each request, for the routes whose body has no place for it.
	Caller *Caller
}

// NewClient returns a client that connects with dial when it needs to.
func NewClient(dial func(context.Context) (net.Conn, error)) *Client {
	c := &Client{transport: &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableCompression: true,
	}}
	c.public = client.Client{URL: "http://sbx", Transport: handshaking{c}}
	return c
}

// Close drops idle connections.
func (c *Client) Close() { (&http.Client{Transport: c.transport}).CloseIdleConnections() }

// Daemon describes the daemon, whatever its version.
func (c *Client) Daemon(ctx context.Context) (Daemon, error) {
	return call[Daemon](ctx, c, http.MethodGet, "/v1/daemon", nil)
}

// Shutdown asks the daemon, whatever its version, to end. It does not wait.
func (c *Client) Shutdown(ctx context.Context) error {
	return c.do(ctx, http.MethodDelete, "/v1/daemon", nil, nil)
}

// Retire is Shutdown for a daemon with no work under way. Any other answers [CodeInUse].
func (c *Client) Retire(ctx context.Context) error {
	return c.do(ctx, http.MethodPost, RetirePath, nil, nil)
}

func call[T any](ctx context.Context, c *Client, method, path string, body any) (T, error) {
	var result T
	err := c.do(ctx, method, path, body, &result)
	return result, err
}

func (c *Client) do(ctx context.Context, method, path string, body, result any) error {
	response, err := c.send(ctx, method, path, body, http.Header{})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if result == nil {
		return nil
	}
	return c.disconnected(ctx, json.NewDecoder(response.Body).Decode(result))
}

func (c *Client) follow(ctx context.Context, path string, body any, report func(sandbox.Progress)) (Sandbox, error) {
	last, err := c.events(ctx, path, body, report)
	if err != nil || last.Sandbox == nil {
		return Sandbox{}, err
	}
	return *last.Sandbox, nil
}

// events returns the last event of a long operation.
func (c *Client) events(ctx context.Context, path string, body any, report func(sandbox.Progress)) (Event, error) {
	response, err := c.send(ctx, http.MethodPost, path, body, http.Header{})
	if err != nil {
		return Event{}, err
	}
	defer response.Body.Close()
	for events := json.NewDecoder(response.Body); ; {
		var event Event
		switch err := events.Decode(&event); {
		case err != nil:
			return Event{}, c.disconnected(ctx, err)
		case event.Error != nil:
			return Event{}, event.Error
		case event.Sandbox != nil || event.Snapshot != nil:
			return event, nil
		case event.Progress != nil && report != nil:
			report(*event.Progress)
		}
	}
}

func (c *Client) upgrade(ctx context.Context, path string) (io.ReadWriteCloser, error) {
	header := http.Header{"Connection": {"Upgrade"}, "Upgrade": {StreamProtocol}}
	response, err := c.send(ctx, http.MethodPost, path, nil, header)
	if err != nil {
		return nil, err
	}
	conn, ok := response.Body.(io.ReadWriteCloser)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the daemon answered an attach with %s", response.Status), response.Body.Close())
	}
	return conn, nil
}

func (c *Client) send(ctx context.Context, method, path string, body any, header http.Header) (*http.Response, error) {
	return c.public.Do(ctx, method, path, c.outgoing(body), header)
}

// handshaking adds what only the command line has to say, and to hear.
type handshaking struct{ *Client }

func (c handshaking) RoundTrip(request *http.Request) (*http.Response, error) {
	Describe(request.Header, c.Caller, c.Proxy)
	if c.SSHAgent != "" {
		request.Header.Set(SSHAgentHeader, url.QueryEscape(c.SSHAgent))
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, c.disconnected(request.Context(), err)
	}
	if c.OnBuild != nil {
		c.OnBuild(response.Header.Get(BuildHeader))
	}
	return response, nil
}

func (c *Client) disconnected(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case hint.Of(err) != "": // the dialer has explained itself
		return err
	case c.shared:
		return hint.With(fmt.Errorf("%w: %w", ErrDisconnected, err), "try again")
	}
	return hint.With(fmt.Errorf("%w: %w", ErrDisconnected, err), "try again; `sbx daemon status` names the daemon's log")
}
