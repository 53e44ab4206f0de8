package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/internal/template"
	"github.com/sbx/sbx/sandbox"
)

// cleanupPatience bounds work that goes on after the user has asked sbx to end.
const cleanupPatience = 2 * time.Minute

// rootSizeVariable sizes the disk of a microVM in Docker's sbx.
const rootSizeVariable = "DOCKER_SANDBOXES_ROOT_SIZE"

func newCreateCommand(a *app) *cobra.Command {
	var o sandboxOptions
	cmd := &cobra.Command{
		Use:     "create AGENT [PATH...]",
		Short:   "Create and start a sandbox, without launching its agent",
		Long:    "Create and start a sandbox, without launching its agent. With no PATH, nothing is shared.\nWith --from, there is no AGENT.\n\n" + workspaceHelp,
		Example: "  sbx create claude .\n  sbx create shell ./app ./docs:ro --name build --kit ./examples/team-config --yes\n  sbx create --from monday --ttl 2h",
		Args: func(cmd *cobra.Command, args []string) error {
			if o.from != "" {
				return nil
			}
			return arguments(1, unlimited)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.takeArguments(cmd, args); err != nil {
				return err
			}
			return runCreate(cmd.Context(), a, o)
		},
	}
	o.bind(cmd)
	refuseFlags(cmd.Flags(), "create attaches to nothing, so give it to `sbx run`", "detach-keys")
	return cmd
}

func runCreate(ctx context.Context, a *app, options sandboxOptions) error {
	o, err := a.readOrder(ctx, options)
	if err != nil {
		return err
	}
	if err := o.addMandatory(ctx); err != nil {
		return err
	}
	if o.plan == nil {
		return cmp.Or(o.notNew, noAgentError())
	}
	if o.dryRun {
		return a.dryRun(ctx, o, nil)
	}
	existing, err := a.find(ctx, o)
	if err != nil {
		return err
	}
	if existing != nil {
		return hint.With(fmt.Errorf("sandbox '%s' already exists", existing.Name),
			"use it with `sbx run --name %[1]s`, remove it with `sbx rm %[1]s`, or choose another --name", existing.Name)
	}
	box, err := a.create(ctx, o)
	if err != nil {
		return err
	}
	a.showStartupFailures(ctx, box.ID, startupWait)
	err = a.result("Sandbox %s created", box.Name)
	if !o.quiet {
		a.say("Launch its agent with: sbx run --name %s", box.Name)
	}
	return err
}

// create asks what must be asked and makes the sandbox. Failing, it leaves nothing.
func (a *app) create(ctx context.Context, o *order) (box api.Sandbox, err error) {
	o.request.Caller = describeCaller()
	if isShared() {
		if err := o.checkSharedOrder(); err != nil {
			return box, err
		}
	}
	if os.Getenv(rootSizeVariable) != "" {
		a.warn("%s is NOT enforced: a sandbox's files may fill the engine's disk; `sbx df` shows their size", rootSizeVariable)
	}
	for _, w := range o.workspaces {
		if len(w.Missing) == 0 {
			continue
		}
		if !a.canAsk() {
			return box, hint.With(fmt.Errorf("workspace %s does not exist", w.Source), "check the path, or create it: %s", plaintext.ShellWords("mkdir", "-p", w.Source))
		}
		if err = a.ask(ctx, fmt.Sprintf("The folder %s does not exist. Create it?", w.Source)); err != nil {
			return box, err
		}
		var undo func()
		undo, err = w.Create()
		defer func() {
			if err != nil {
				undo()
			}
		}()
		if err != nil {
			return box, err
		}
	}
	if err = a.orderShield(ctx, o); err != nil {
		return box, err
	}
	o.request.GitName, o.request.GitEmail = safegit.Identity(ctx, o.folder())
	if err = a.review(ctx, o); err != nil {
		return box, err
	}
	if o.hooks.approved != nil {
		if err = o.hooks.approved(ctx, o); err != nil {
			return box, err
		}
	}
	dropUploads, err := a.sendWorkspaces(ctx, o)
	if err == nil {
		box, err = a.sendCreation(ctx, o.request, o.quiet)
	}
	if err != nil {
		dropUploads()
		return box, err
	}
	a.explainSent(ctx, box, o.folder())
	if o.hooks.created != nil {
		return box, o.hooks.created(ctx, o, box)
	}
	return box, nil
}

func (a *app) sendCreation(ctx context.Context, request api.CreateRequest, quiet bool) (api.Sandbox, error) {
	box, err := a.withProgress(quiet, func(report func(sandbox.Progress)) (api.Sandbox, error) {
		return a.daemon().Create(ctx, request, report)
	})
	if err != nil && ctx.Err() != nil {
		return box, a.awaitUndo(ctx, request.Name)
	}
	a.showPorts(box)
	if box.Lifetime != nil && !quiet {
		a.note("sandbox %s %s", box.Name, describeLifetime(box.Lifetime))
	}
	return box, err
}

// awaitUndo stays until the daemon has undone a creation that the user cancelled.
func (a *app) awaitUndo(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupPatience)
	defer cancel()
	a.say("Cancelling the creation of %s", name)
	daemon := a.runningDaemon()
	if settled, err := daemon.Settle(ctx, name); err != nil {
		a.warn("could not wait for the clean-up: %v; check with: sbx ls", err)
	} else if settled.Interrupted != nil {
		a.showNotices([]sandbox.Progress{{Kind: sandbox.ProgressNotice, Text: settled.Interrupted.Message}})
	} else if _, err := daemon.Sandbox(ctx, name); err == nil {
		a.warn("sandbox %[1]s was already complete; remove it with: sbx rm %[1]s", name)
	}
	return exitStatus(exitCancelled)
}

func describeCaller() api.Caller {
	if isShared() { // the server uses its own engine, logins and settings
		return api.Caller{}
	}
	caller := api.DescribeCaller(os.Getenv)
	caller.Host, caller.DockerLogins = template.ReadHostConfig(os.Getenv), registryauth.FindDockerStore(os.Environ())
	return caller
}
