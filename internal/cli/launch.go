package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/attach"
	"github.com/sbx/sbx/internal/cli/interrupt"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/detachkeys"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/stream"
)

const holdRetry = 200 * time.Millisecond

// launchOptions say how long an agent runs, and how it shares the terminal.
type launchOptions struct {
	timeout    time.Duration
	detachKeys string
	takeOver   bool
}

func (o *launchOptions) bind(flags *pflag.FlagSet) {
	flags.Func("timeout", "stop the agent after this `DURATION`, such as 30m, and exit with 124", func(text string) (err error) {
		if o.timeout, err = time.ParseDuration(text); err != nil || o.timeout < 0 {
			return errors.New("give a number and a unit, such as 90s, 30m or 1h30m")
		}
		return nil
	})
	flags.StringVar(&o.detachKeys, "detach-keys", "", "the `KEYS` that leave the agent running, or none (default from the setting "+settings.TerminalDetachKeys+")")
	flags.BoolVar(&o.takeOver, "take-over", false, "move the agent here from another terminal, instead of starting a second one")
}

// checkLaunch fails before anything is made, and settles the detach keys.
func (a *app) checkLaunch(o runOptions) (detachkeys.Keys, error) {
	interactive := terminal.Is(a.stdin) && terminal.Is(a.stdout)
	switch {
	case o.detach && o.launch != (launchOptions{}):
		return nil, hint.With(errors.New("--detach launches no agent, so it takes none of --timeout, --detach-keys and --take-over"), "drop --detach to launch the agent")
	case o.launch.takeOver && !interactive:
		return nil, hint.With(errors.New("--take-over needs a terminal"), "run it without redirecting input or output")
	case o.launch.detachKeys != "":
		keys, err := detachkeys.Parse(o.launch.detachKeys)
		if err != nil {
			return nil, fmt.Errorf("--detach-keys: %w", err)
		}
		if !interactive {
			a.note("there is no terminal, so --detach-keys has no effect")
		}
		return keys, nil
	case !interactive:
		return nil, nil
	}
	stored, err := loadSettings()
	if err != nil {
		return nil, err
	}
	return detachkeys.Parse(stored.String(settings.TerminalDetachKeys))
}

// leftRunning ends a command whose agent lives on. It wraps what ended the command.
type leftRunning struct{ error }

func (l leftRunning) Unwrap() error { return l.error }

func isLeftRunning(err error) bool {
	_, left := errors.AsType[leftRunning](err)
	return left
}

// launchAgent stays attached to the agent, and says what became of it.
func (a *app) launchAgent(ctx context.Context, box api.Sandbox, request api.ProcessRequest, keys detachkeys.Keys, quiet bool) error {
	if request.TTY && !quiet {
		line := fmt.Sprintf("Launching %s in sandbox %s", box.Agent, box.Name)
		if len(keys) > 0 {
			line += fmt.Sprintf(" (%s detaches)", keys)
		}
		a.say("%s", line)
	}
	began := time.Now()
	err := a.runAttached(ctx, box.ID, request, keys)
	if errors.Is(err, exitStatus(protocol.ExitTimedOut)) && request.Timeout > 0 && time.Since(began) >= request.Timeout {
		a.printError(hint.With(fmt.Errorf("the agent was stopped after %s", request.Timeout), "give it longer with --timeout"))
	}
	if !isLeftRunning(err) {
		return err
	}
	switch {
	case errors.Is(err, stream.ErrTakenOver):
		a.say("Another terminal has taken over the agent in %s.", box.Name)
		return leftRunning{exitStatus(0)}
	case errors.Is(err, attach.ErrDetached):
		err = leftRunning{exitStatus(0)}
	case !errors.As(err, new(interrupt.Error)):
		return err
	}
	a.say("Detached. The agent keeps running; return with: sbx run --name %s", box.Name)
	if box.Ephemeral {
		a.say("Because of --rm, the sandbox is removed when the agent ends.")
	}
	return err
}

// hold keeps the daemon from removing a --rm sandbox while this command lives.
func (a *app) hold(ctx context.Context, box api.Sandbox) (release func()) {
	ctx, release = context.WithCancel(context.WithoutCancel(ctx))
	daemon := a.runningDaemon()
	go func() {
		for box.Ephemeral && ctx.Err() == nil {
			_ = daemon.Hold(ctx, box.ID) // the attachment reports a daemon that has gone
			time.Sleep(holdRetry)
		}
	}()
	return release
}
