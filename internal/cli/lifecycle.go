package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/sandbox"
)

const (
	// startupWait is how long create and start stay to report a failed startup command.
	startupWait = 2 * time.Second
	whatRmLoses = "its own files, installed packages, agent history, rules and secrets, and a clone or copy; your own folders are kept"
)

type lifecycleOptions struct {
	names      []string
	all, force bool
	format     output.Format
}

func lifecycleCommand(a *app, o *lifecycleOptions, cmd *cobra.Command, run func(context.Context, *app, lifecycleOptions) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		for _, name := range names {
			if !slices.Contains(o.names, name) {
				o.names = append(o.names, name)
			}
		}
		return run(cmd.Context(), a, *o)
	}
	formatFlags(cmd, &o.format)
	return cmd
}

func newStartCommand(a *app) *cobra.Command {
	return lifecycleCommand(a, new(lifecycleOptions), &cobra.Command{
		Use:     "start SANDBOX...",
		Short:   "Start stopped sandboxes, without launching their agents",
		Example: "  sbx start claude-shop",
		Args:    arguments(1, unlimited),
	}, runStart)
}

func newStopCommand(a *app) *cobra.Command {
	o := new(lifecycleOptions)
	cmd := lifecycleCommand(a, o, &cobra.Command{
		Use:     "stop SANDBOX...",
		Long:    stopAllHelp,
		Short:   "Stop sandboxes and keep their files",
		Example: "  sbx stop claude-shop\n  sbx stop --all",
		Args:    o.namesOrAll,
	}, runStop)
	cmd.Flags().BoolVar(&o.all, "all", false, "cut all egress at once, then stop every sandbox, session and schedule")
	return cmd
}

func (o *lifecycleOptions) namesOrAll(cmd *cobra.Command, names []string) error {
	if o.all == (len(names) > 0) {
		return usageError(cmd, errors.New("give either the names of sandboxes or --all"))
	}
	return nil
}

func newRmCommand(a *app) *cobra.Command {
	o := new(lifecycleOptions)
	cmd := lifecycleCommand(a, o, &cobra.Command{
		Use: "rm SANDBOX...", Aliases: []string{"remove"},
		Short:   "Remove sandboxes",
		Long:    "Remove sandboxes. Each loses " + whatRmLoses + ".\nWork that exists only in a sandbox's clone is named first.",
		Example: "  sbx rm claude-shop\n  sbx rm --all -f",
		Args:    o.namesOrAll,
	}, runRm)
	cmd.Flags().BoolVar(&o.all, "all", false, "remove every sandbox")
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "do not ask, and remove a sandbox even if it is in use or holds unfetched work")
	return cmd
}

func runStart(ctx context.Context, a *app, o lifecycleOptions) error {
	return a.eachSandbox(ctx, o, "started", func(name string) (api.Sandbox, error) {
		box, err := a.startSandbox(ctx, name, api.StartRequest{}, false)
		if err == nil {
			a.showStartupFailures(ctx, name, startupWait)
		}
		return box, err
	})
}

func (a *app) startSandbox(ctx context.Context, name string, request api.StartRequest, quiet bool) (api.Sandbox, error) {
	box, err := a.withProgress(quiet, func(report func(sandbox.Progress)) (api.Sandbox, error) {
		return a.daemon().Start(ctx, name, request, report)
	})
	a.showPorts(box)
	return box, err
}

// showStartupFailures never fails a command: the daemon keeps what nobody has been shown.
func (a *app) showStartupFailures(ctx context.Context, name string, wait time.Duration) {
	if notices, err := a.runningDaemon().Notices(ctx, name, wait); err == nil {
		a.showNotices(notices)
	}
}

func runStop(ctx context.Context, a *app, o lifecycleOptions) error {
	if o.all {
		return runStopAll(ctx, a, o.format)
	}
	return a.eachSandbox(ctx, o, "stopped", func(name string) (api.Sandbox, error) {
		box, err := a.daemon().Stop(ctx, name)
		if err == nil { // nobody may have seen the agent exit
			a.nameHostRunChanges(ctx, box.ID)
		}
		return box, err
	})
}

func runRm(ctx context.Context, a *app, o lifecycleOptions) error {
	if o.all {
		boxes, err := a.daemon().Sandboxes(ctx)
		if err != nil {
			return err
		}
		for _, box := range boxes {
			o.names = append(o.names, box.Name)
		}
	}
	// A name that matches nothing is an error to report, not a thing to ask about.
	notFound := map[string]error{}
	holders := a.nameUnfetched(ctx, o.names, o.force)
	if !o.force {
		found := slices.DeleteFunc(slices.Clone(o.names), func(name string) bool {
			if _, err := a.daemon().Sandbox(ctx, name); api.HasCode(err, api.CodeNotFound) {
				notFound[name] = err
			}
			return notFound[name] != nil
		})
		if len(found) > 0 {
			question := fmt.Sprintf("Remove %s? A sandbox loses %s.", strings.Join(found, ", "), whatRmLoses)
			if err := a.confirm(ctx, false, question); err != nil {
				return err
			}
		}
	}
	return a.eachSandbox(ctx, o, "removed", func(name string) (api.Sandbox, error) {
		if err := notFound[name]; err != nil {
			return api.Sandbox{}, err
		}
		a.nameHostRunChanges(ctx, name)
		return a.removeSandbox(ctx, name, a.fetchedProof(name), o.force, slices.Contains(holders, name))
	})
}

func (a *app) eachSandbox(ctx context.Context, o lifecycleOptions, action string, act func(name string) (api.Sandbox, error)) error {
	return a.actOnEach(ctx, "Sandbox", action, o.names, o.format, func(name string) (string, string, error) {
		box, err := act(name)
		return box.Name, box.ID, err
	})
}
