package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/sandbox"
)

const remountHelp = `A container cannot change its mounts, so the sandbox restarts in a new one.
It keeps all its files, and its processes end.`

func newMountCommand(a *app) *cobra.Command {
	return mountCommand(a, api.MountRequest{}, &cobra.Command{
		Use:     "mount SANDBOX PATH[:TARGET[:ro|rw]]",
		Short:   "Share one more folder with a sandbox",
		Long:    "Share one more folder with a sandbox.\n\n" + remountHelp,
		Example: "  sbx mount claude-shop ../api\n  sbx mount claude-shop ~/datasets:/data:ro",
	})
}

func newUmountCommand(a *app) *cobra.Command {
	return mountCommand(a, api.MountRequest{Remove: true}, &cobra.Command{
		Use:     "umount SANDBOX PATH[:TARGET]",
		Short:   "Stop sharing a folder with a sandbox",
		Long:    "Stop sharing a folder with a sandbox. The first workspace stays.\n\n" + remountHelp,
		Example: "  sbx umount claude-shop ~/datasets",
	})
}

func mountCommand(a *app, request api.MountRequest, cmd *cobra.Command) *cobra.Command {
	cmd.Hidden, cmd.Args = true, arguments(2, 2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return runMount(cmd.Context(), a, args[0], args[1], request)
	}
	cmd.Flags().BoolVarP(&request.Force, "force", "f", false, "go ahead even if the sandbox is in use, which ends its processes")
	return cmd
}

func runMount(ctx context.Context, a *app, name, argument string, request api.MountRequest) error {
	extra, err := workspace.ParseExtra(argument)
	if err != nil {
		return err
	}
	request.Caller = describeCaller()
	if request.Mount = extra.Mount; request.Remove {
		if box, err := a.daemon().Sandbox(ctx, name); err == nil {
			a.nameHostRunChanges(ctx, box.ID)
		}
	} else if open, err := a.guardedOpener(ctx); err != nil {
		return err
	} else if err := workspace.CheckLinks(argument, open); err != nil {
		return err
	}
	box, err := a.withProgress(false, func(report func(sandbox.Progress)) (api.Sandbox, error) {
		return a.daemon().Mount(ctx, name, request, report)
	})
	if err != nil && ctx.Err() != nil {
		undoing, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupPatience)
		defer cancel()
		_, _ = a.runningDaemon().Settle(undoing, name) // the daemon goes on by itself
		a.say("Cancelled; `sbx inspect %s` shows which mounts it has", name)
		return exitStatus(exitCancelled)
	} else if err != nil {
		return err
	}
	a.showStartupFailures(ctx, box.ID, startupWait)
	if request.Remove {
		return a.result("Unmounted %s from sandbox %s", extra.Source, box.Name)
	}
	return a.result("Mounted %s at %s in sandbox %s", extra.Source, workspace.Target(extra.Mount), box.Name)
}

// parseWorkspaces keeps a --mount from becoming the working directory.
func (o *order) parseWorkspaces(paths []string) (parsed []workspace.Workspace, err error) {
	if len(paths) > 0 {
		return workspace.Parse(slices.Concat(paths, o.mounts))
	}
	for _, argument := range o.mounts {
		extra, err := workspace.ParseExtra(argument)
		if err != nil {
			return nil, err
		}
		extra.Extra = true
		parsed = append(parsed, extra)
	}
	return parsed, nil
}

// compareMounts names each --mount that an existing sandbox lacks. With a PATH,
// they are compared as workspaces.
func (d *differences) compareMounts(o *order, box *api.SandboxDetail) {
	if len(o.paths) > 0 || len(o.mounts) == 0 {
		return
	}
	wanted := o.request.Workspaces
	if sandbox.HasWorkspace(wanted) {
		wanted = wanted[1:]
	}
	for _, want := range wanted {
		if !slices.ContainsFunc(box.Mounts, func(have sandbox.Mount) bool { return workspace.Same(have, want) }) {
			d.lines, d.needsRemoval = append(d.lines, fmt.Sprintf("+ --mount: %s (`sbx mount` can add it)", workspace.Format(want))), true
		}
	}
}
