package kubehelper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/sandbox"
)

// cancelPatience outlasts the request that a cancelled call is finishing.
const cancelPatience = 35 * time.Second

// Client is a [Backend] in the helper. Its methods are as package kubernetes describes them.
type Client struct {
	helper *Helper
	target placement.Target
	engine sandbox.Engine
	lacks  map[sandbox.Ability]string
}

var _ Backend = (*Client)(nil)

// Connect checks that a target's cluster answers.
func (h *Helper) Connect(ctx context.Context, target placement.Target) (*Client, error) {
	c := &Client{helper: h, target: target}
	found, err := c.call(ctx, call{Method: "Connect"})
	if err != nil {
		return nil, err
	}
	c.target.Cluster, c.engine, c.lacks = found.Cluster, found.Engine, found.Lacks
	return c, nil
}

// Target has the context and namespace spelt out.
func (c *Client) Target() placement.Target { return c.target }

func (c *Client) call(ctx context.Context, asked call) (answer, error) {
	helper, result, err := c.open(ctx, asked)
	if err == nil {
		_ = helper.Close()
	}
	return result, err
}

// open returns the connection too, unless the call has failed.
func (c *Client) open(ctx context.Context, asked call) (line, answer, error) {
	conn, err := c.helper.dial(ctx)
	if err != nil {
		return line{}, answer{}, err
	}
	// Waiting for a cancelled change lets a Remove that follows find all that was made.
	unhook := context.AfterFunc(ctx, func() {
		if asked.Method == "Create" || asked.Method == "Start" {
			_, _ = conn.(*net.UnixConn).CloseWrite(), conn.SetDeadline(time.Now().Add(cancelPatience))
		} else {
			_ = conn.Close()
		}
	})
	asked.Target, asked.EngineID = c.target, c.engine.ID
	helper := newLine(conn)
	result, err := c.exchange(ctx, helper, asked)
	switch {
	case !unhook():
		err = context.Cause(ctx)
	case err != nil:
		err = hint.With(fmt.Errorf("the Kubernetes helper has ended: %w", err), "try again; `sbx daemon status` names the daemon's log")
	case result.Failure != nil:
		err = result.Failure
	}
	if err != nil {
		_ = conn.Close()
	}
	return helper, result, err
}

func (c *Client) exchange(ctx context.Context, helper line, asked call) (answer, error) {
	if err := helper.send(asked); err != nil {
		return answer{}, err
	}
	for {
		var next answer
		switch err := helper.receive(&next); {
		case err != nil:
			return next, err
		case next.Progress != nil:
			sandbox.Report(ctx, *next.Progress)
		case next.NeedsGuest != "":
			path, err := c.helper.Guest(ctx, next.NeedsGuest)
			_ = helper.send(answer{Text: path, Failure: describe(err)}) // if that fails, so does the reading
		default:
			return next, nil
		}
	}
}

func (c *Client) change(ctx context.Context, asked call) error {
	_, err := c.call(ctx, asked)
	return err
}

// Engine implements [Backend].
func (c *Client) Engine() sandbox.Engine { return c.engine }

// Lacks implements [Backend].
func (c *Client) Lacks() map[sandbox.Ability]string { return c.lacks }

// Close does nothing: the connection to the cluster is the helper's.
func (c *Client) Close() error { return nil }

// Image implements [Backend].
func (c *Client) Image(ctx context.Context, reference string) (sandbox.Image, error) {
	result, err := c.call(ctx, call{Method: "Image", Name: reference})
	return result.Image, err
}

// Create implements [Backend].
func (c *Client) Create(ctx context.Context, instance sandbox.Instance) error {
	return c.change(ctx, call{Method: "Create", Instance: instance})
}

// Start implements [Backend].
func (c *Client) Start(ctx context.Context, instance sandbox.Instance) error {
	return c.change(ctx, call{Method: "Start", Instance: instance})
}

// Stop implements [Backend].
func (c *Client) Stop(ctx context.Context, key string) error {
	return c.change(ctx, call{Method: "Stop", Name: key})
}

// Remove implements [Backend].
func (c *Client) Remove(ctx context.Context, id string) error {
	return c.change(ctx, call{Method: "Remove", Name: id})
}

// Prune implements [Backend].
func (c *Client) Prune(ctx context.Context, keep sandbox.Instance) error {
	return c.change(ctx, call{Method: "Prune", Instance: keep})
}

// Keep implements [Backend].
func (c *Client) Keep(ctx context.Context, key string) error {
	return c.change(ctx, call{Method: "Keep", Name: key})
}

// States implements [Backend].
func (c *Client) States(ctx context.Context) (map[string]sandbox.State, error) {
	result, err := c.call(ctx, call{Method: "States"})
	return result.States, err
}

// Wait implements [Backend].
func (c *Client) Wait(ctx context.Context, key string) (string, error) {
	result, err := c.call(ctx, call{Method: "Wait", Name: key})
	return result.Text, err
}

// Relay implements [Backend].
func (c *Client) Relay(ctx context.Context, key string) (io.ReadWriteCloser, error) {
	helper, _, err := c.open(ctx, call{Method: "Relay", Name: key})
	if err != nil {
		return nil, err
	}
	return helper, nil
}

// Snapshot implements [Backend].
func (c *Client) Snapshot(ctx context.Context, instance sandbox.Instance) (sandbox.Image, error) {
	result, err := c.call(ctx, call{Method: "Snapshot", Instance: instance})
	return result.Image, err
}

// StartingImage implements [Backend].
func (c *Client) StartingImage(ctx context.Context, instance sandbox.Instance, like sandbox.Image) (sandbox.Image, error) {
	result, err := c.call(ctx, call{Method: "StartingImage", Instance: instance, Image: like})
	return result.Image, err
}

// Fill implements [Backend].
func (c *Client) Fill(context.Context, sandbox.Instance, string, io.Reader) error {
	return errors.New(c.lacks[sandbox.AbilityReadOnlyVolumes])
}

// Unenforced implements [Backend]. A failure is left to the creation that follows.
func (c *Client) Unenforced(instance sandbox.Instance) []string {
	result, _ := c.call(context.Background(), call{Method: "Unenforced", Instance: instance})
	return result.Lines
}

// Causes implements [Backend].
func (c *Client) Causes(ctx context.Context) (map[string]string, error) {
	result, err := c.call(ctx, call{Method: "Causes"})
	return result.ByName, err
}

// StoppedAt implements [Backend].
func (c *Client) StoppedAt(ctx context.Context, key string) (time.Time, error) {
	result, err := c.call(ctx, call{Method: "StoppedAt", Name: key})
	return result.Time, err
}

// Holdings implements [Backend].
func (c *Client) Holdings(ctx context.Context) (map[string]string, error) {
	result, err := c.call(ctx, call{Method: "Holdings"})
	return result.ByName, err
}
