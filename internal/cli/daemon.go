package cli

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/policy"
)

func newDaemonCommand(a *app) *cobra.Command {
	stop := &cobra.Command{
		Use:     "stop",
		Short:   "Stop the daemon; sandboxes keep running, with no network",
		Example: "  sbx daemon stop",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDaemonStop(cmd.Context(), a) },
	}
	restart := &cobra.Command{
		Use:     "restart",
		Short:   "Replace the daemon with one of this build; sandboxes keep running",
		Example: "  sbx daemon restart",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.refuseDowngrade(cmd.Context()); err != nil {
				return err
			}
			if err := runDaemonStop(cmd.Context(), a); err != nil {
				return err
			}
			return runDaemonStart(cmd.Context(), a, daemonStartOptions{detach: true})
		},
	}
	return group("daemon", "Control the background process that holds the proxy, rules and secrets",
		"  sbx daemon status\n  sbx daemon restart",
		newDaemonStartCommand(a), stop, restart, newDaemonRecoverCommand(a), newDaemonStatusCommand(a), newDaemonLogsCommand(a), newLogLevelCommand(a))
}

type daemonStartOptions struct {
	detach bool
	preset string
}

func newDaemonStartCommand(a *app) *cobra.Command {
	var o daemonStartOptions
	cmd := &cobra.Command{
		Use:     "start",
		Short:   "Start the daemon, in the foreground unless -d is given",
		Long:    "Start the daemon, in the foreground unless -d is given. Other commands start it when they need it.",
		Example: "  sbx daemon start -d --policy balanced",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDaemonStart(cmd.Context(), a, o) },
	}
	cmd.Flags().BoolVarP(&o.detach, "detach", "d", false, "start it in the background and return")
	cmd.Flags().Var(oneOf(&o.preset, policy.Presets()...), "policy", "also choose the starting rules, as sbx policy init does")
	return cmd
}

func runDaemonStart(ctx context.Context, a *app, o daemonStartOptions) error {
	state, _, err := a.daemonState(ctx)
	switch {
	case o.detach && err != nil:
		return err
	case state == "running":
		if o.detach { // which replaces an older one
			if _, err := a.daemon().Daemon(ctx); err != nil {
				return err
			}
		}
		err = a.result(alreadyRunning)
	case o.detach:
		if _, err = a.daemon().Daemon(ctx); err == nil {
			err = a.result("Daemon started")
		}
	default:
		return a.serve(ctx, o.preset)
	}
	if err != nil || o.preset == "" {
		return err
	}
	return runPolicyInit(ctx, a, o.preset)
}

const alreadyRunning = "The daemon is already running"

// serve runs the daemon in this process.
func (a *app) serve(ctx context.Context, preset string) error {
	l, err := locateDaemon()
	if err != nil {
		return err
	}
	if err := l.Home.Ensure(); err != nil {
		return err
	}
	signal.Reset(syscall.SIGQUIT) // which then dumps the goroutines of a stuck daemon
	ctx, stop := context.WithCancel(ctx)
	var greeter sync.WaitGroup
	var presetErr error
	greeter.Go(func() {
		if !a.awaitDaemon(ctx) {
			return
		}
		if terminal.Is(a.stderr) {
			a.say("The daemon is running, and logs to %s. Ctrl-C stops it.", l.Home.DaemonLog())
		}
		if preset != "" {
			if err := a.runningDaemon().ChoosePreset(ctx, preset); err != nil && ctx.Err() == nil {
				presetErr = err
				stop()
			}
		}
	})
	err = a.server.Run(ctx, l.Home)
	stop()
	greeter.Wait()
	if errors.Is(err, a.server.ErrAlreadyRunning) && preset == "" {
		return a.result(alreadyRunning)
	}
	return errors.Join(presetErr, err)
}

func (a *app) awaitDaemon(ctx context.Context) bool {
	client := a.runningDaemon()
	defer client.Close()
	for {
		if _, err := client.Daemon(ctx); err == nil {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func runDaemonStop(ctx context.Context, a *app) error {
	l, err := locateDaemon()
	if err != nil {
		return err
	}
	wasRunning, err := l.Stop(ctx, a.runningDaemon().Shutdown)
	switch {
	case err != nil:
		return err
	case wasRunning:
		return a.result("Daemon stopped")
	}
	return a.result("The daemon is not running")
}

func newDaemonStatusCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Say whether the daemon is running, and where its log is",
		Example: "  sbx daemon status --json",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDaemonStatus(cmd.Context(), a, format) },
	}
	formatFlags(cmd, &format)
	return cmd
}

func runDaemonStatus(ctx context.Context, a *app, format output.Format) error {
	l, err := locateDaemon()
	if err != nil {
		return err
	}
	state, daemon, stateErr := a.daemonState(ctx)
	if state == "running" {
		a.warnOfOtherBuild(daemon.Version + " " + daemon.Revision)
	}
	status := struct {
		Status string `json:"status"`
		Socket string `json:"socket"`
		Logs   string `json:"logs"`
		PID    int    `json:"pid,omitempty"`
	}{state, l.Home.DaemonSocket(), l.Home.DaemonLog(), daemon.PID}
	if format.Structured() {
		return errors.Join(stateErr, format.Encode(a.stdout, status))
	}
	_, err = fmt.Fprintf(a.stdout, "Status: %s\nSocket: %s\nLogs: %s\n", state, plaintext.Line(status.Socket), plaintext.Line(status.Logs))
	return errors.Join(stateErr, err)
}
