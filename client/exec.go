package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/sbx/sbx/internal/stream"
)

// Command is a program to run in a sandbox.
type Command struct {
	// Args holds the program and its arguments.
	Args []string `json:"command"`
	// Env holds NAME=value entries.
	Env  []string `json:"env,omitempty"`
	User string   `json:"user,omitempty"`
	// Dir is absolute, or relative to the workspace.
	Dir string `json:"dir,omitempty"`
	// Timeout, unless 0, is when the program is stopped, with exit code 124.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Stdin may be nil for no input, and Stdout and Stderr to discard output.
	Stdin          io.Reader `json:"-"`
	Stdout, Stderr io.Writer `json:"-"`
}

// Exec runs a command, in a sandbox that it starts if need be, and returns its
// exit code. No output is lost when the daemon restarts. If ctx ends, the
// command runs on, until its Timeout.
func (c *Client) Exec(ctx context.Context, sandbox string, command Command) (exitCode int, err error) {
	type started struct {
		ID        string `json:"id"`
		SandboxID string `json:"sandbox_id"`
	}
	process, err := call[started](ctx, c, http.MethodPost, sandboxPath(sandbox)+"/processes", struct {
		Command
		HasInput bool `json:"stdin,omitempty"`
	}{command, command.Stdin != nil})
	if err != nil {
		return 0, err
	}
	path := sandboxPath(process.SandboxID) + "/processes/" + url.PathEscape(process.ID) + "/attach"
	return stream.Session{
		Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr,
		Dial: func(ctx context.Context) (io.ReadWriteCloser, error) { return c.attach(ctx, path) },
	}.Run(ctx)
}

// attach outlasts a short absence of the server.
func (c *Client) attach(ctx context.Context, path string) (io.ReadWriteCloser, error) {
	const attempts, pause = 20, 500 * time.Millisecond
	for attempt := 1; ; attempt++ {
		response, err := c.Do(ctx, http.MethodPost, path, nil, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"sbx-stream"}})
		if err == nil {
			if conn, ok := response.Body.(io.ReadWriteCloser); ok {
				return conn, nil
			}
			return nil, errors.Join(fmt.Errorf("the server answered an attach with %s", response.Status), response.Body.Close())
		}
		if refusal, ok := errors.AsType[*Error](err); attempt == attempts || ok && refusal.Code != "unavailable" {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
