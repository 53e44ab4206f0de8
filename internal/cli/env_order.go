package cli

import (
	"context"
	"os"
	"slices"
	"strconv"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/cli/envpins"
	"github.com/sbx/sbx/internal/cli/envplan"
	"github.com/sbx/sbx/internal/cli/envstate"
	"github.com/sbx/sbx/internal/cli/envupload"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/sandbox"
)

// envCreation takes an environment through the hooks of an order.
type envCreation struct {
	*environment
	app     *app
	options envApplyOptions
	pins    *envpins.Pins
	// logins are the registries' own, once they are fetched.
	logins []api.SecretRequest
	// uploads is nil unless some wait for a sandbox.
	uploads *envupload.Sender
}

// create has the plan approved, and then has command make the sandbox.
func (c *envCreation) create(ctx context.Context, command func(sandboxOptions) error) error {
	plan, err := c.plan()
	if err != nil {
		return err
	}
	if err := c.approve(ctx, plan); err != nil {
		return err
	}
	if err := c.app.runLifecycle(ctx, c.environment, envplan.Initialize, c.Lifecycle.Initialize); err != nil {
		return err
	}
	defer func() {
		if c.uploads != nil {
			c.uploads.Drop(ctx, c.app.runningDaemon())
		}
	}()
	return command(c.sandboxOptions())
}

// sandboxOptions names no kit and no path: the hooks add them.
func (c *envCreation) sandboxOptions() sandboxOptions {
	declared := c.SandboxOptions
	o := sandboxOptions{name: c.Name, gpu: declared.GPU, publish: c.PortSpecs(), kitArgs: c.options.kitArgs, yes: c.options.force, copy: c.options.copy, backend: c.options.backend}
	o.template, o.pull, o.cpus = declared.Template, declared.PullPolicy, float64(declared.CPUs)
	if declared.Memory != 0 {
		o.memory = strconv.FormatInt(int64(declared.Memory), 10)
	}
	o.personal.skills, o.env.entries = declared.Skills, c.variables()
	o.hooks = orderHooks{read: c.fillOrder, approved: c.provide, created: c.finish}
	return o
}

func (c *envCreation) fillOrder(ctx context.Context, o *order) (err error) {
	if err := envplan.CheckPaths(c.File, c.state.Home); err != nil {
		return err
	}
	if c.logins, err = c.fetchLogins(ctx); err != nil {
		return err
	}
	if err := c.loadKits(ctx, o); err != nil {
		return err
	}
	o.workspaces, o.clone = envplan.Workspaces(c.File), c.Workspace != nil && c.Workspace.Clone
	if err := o.listWorkspaces(); err != nil {
		return err
	}
	request, declared := &o.request, c.SandboxOptions
	if !declared.WritableEnvFiles {
		request.Shield.ReadOnly = envplan.Writable(append(slices.Clone(c.Files), c.pins.Path), request.Workspaces)
	}
	request.Command = sandbox.Command{Entrypoint: c.Entrypoint, Args: c.Cmd}
	request.TTL, request.OnTimeout, request.QuotaBytes = declared.TTL, declared.OnTimeout, int64(declared.Quota)
	request.Remember = c.Remember
	if request.MCP.Own, err = c.mcpServers(); err != nil {
		return err
	}
	for _, store := range c.MemoryStores {
		request.Memory = append(request.Memory, memory.Attachment{Store: store.Name, Mode: memory.Mode(store.Mode)})
	}
	envupload.Describe(c.Manifest, request)
	secrets, err := c.fetchSecrets(ctx)
	request.Secrets = append(secrets, c.logins...)
	return err
}

// provide does what must wait for the kits' consent too.
func (c *envCreation) provide(ctx context.Context, o *order) error {
	if len(c.Manifest.Entries)+len(c.Manifest.Mounts) > 0 {
		if err := c.upload(ctx, &o.request); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
	}
	if !isShared() {
		return c.addBindings()
	}
	if len(c.Bindings) > 0 {
		c.app.warn("the file's bindings are not applied: only its owner can bind a credential of a shared daemon")
	}
	return nil
}

func (c *envCreation) upload(ctx context.Context, request *api.CreateRequest) error {
	// A question may have been open for long.
	if err := envplan.CheckPaths(c.File, c.state.Home); err != nil {
		return err
	}
	a, temp := c.app, c.state.Home.TempFolder()
	if err := os.MkdirAll(temp, 0o700); err != nil {
		return err
	}
	c.uploads = &envupload.Sender{
		Daemon: a.daemon(), Pin: c.pins.Commit, TempFolder: temp,
		OpenBucket: func(ctx context.Context, location string) (*bucket.Bucket, error) {
			return a.openBucket(ctx, location, false)
		},
	}
	return a.showProgress(false, func(report func(sandbox.Progress)) error {
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Gathering the manifest's files"})
		commits, err := c.uploads.Send(ctx, c.Manifest, request, report)
		for i, commit := range commits {
			if commit != "" {
				c.pins.SetCommit(c.Manifest.Entries[i], commit)
			}
		}
		return err
	})
}

func (c *envCreation) finish(ctx context.Context, _ *order, box api.Sandbox) error {
	a := c.app
	c.uploads = nil
	origin := envstate.Origin{SandboxID: box.ID, Project: envplan.RealPath(c.ProjectDir), Parts: c.parts()}
	if err := c.state.SetOrigin(box.Name, origin); err != nil {
		a.warn("could not record where sandbox %s came from: %v", box.Name, err)
	}
	detail, err := a.daemon().Sandbox(ctx, box.ID)
	if err != nil {
		return err
	}
	c.pins.SetImage(detail)
	switch note, err := c.pins.Save(); {
	case err != nil && c.options.lock.Frozen:
		return a.removeAfterRun(ctx, box, err)
	case err != nil:
		a.warn("the lock was not written: %v", err)
	case note != "":
		a.showNotices([]sandbox.Progress{{Kind: sandbox.ProgressNotice, Text: note}})
	}
	err = a.runLifecycle(ctx, c.environment, envplan.PostCreate, c.Lifecycle.PostCreate)
	if err != nil && ctx.Err() != nil {
		a.note("sandbox %s exists, but postCreate did not finish; to start again, run: sbx env rm", box.Name)
	}
	return hint.With(err, "sandbox %s exists, and postCreate will not run for it again; to start again, run: sbx env rm", box.Name)
}
