package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/attach"
	"github.com/sbx/sbx/internal/cli/browser"
	"github.com/sbx/sbx/internal/cli/envvars"
	"github.com/sbx/sbx/internal/detachkeys"
	"github.com/sbx/sbx/internal/launcher"
	"github.com/sbx/sbx/internal/plaintext"
)

// daemonPatience is how long an attached command waits for a daemon that has gone.
const daemonPatience = 2 * time.Minute

type envOptions struct{ entries, files []string }

func (o *envOptions) bind(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&o.entries, "env", "e", nil, "set `NAME[=VALUE]`; NAME alone copies its value from here (repeatable)")
	flags.StringArrayVar(&o.files, "env-file", nil, "read variables from a `FILE` (repeatable)")
}

func (o envOptions) collect(a *app) ([]string, error) {
	entries, warnings, err := envvars.Collect(o.files, o.entries, os.LookupEnv)
	for _, warning := range warnings {
		a.warn("%s", warning)
	}
	return entries, err
}

// runProcess starts a process and stays attached. A code other than 0 is an [exitStatus].
func (a *app) runProcess(ctx context.Context, name string, request api.ProcessRequest) error {
	return a.runAttached(ctx, name, request, nil)
}

// runAttached is runProcess with keys to detach. An agent that lives on is a [leftRunning].
func (a *app) runAttached(ctx context.Context, name string, request api.ProcessRequest, keys detachkeys.Keys) error {
	if request.TTY {
		request.Size = attach.Size(a.stdout, a.stdin, a.stderr)
		request.Env = withTerminalVariables(request.Env)
	}
	process, err := a.daemon().StartProcess(ctx, name, request)
	if err != nil {
		return err
	}
	a.showNotices(process.Notices)
	if process.Resumed {
		a.note("resuming the agent that is running there")
	}
	// A daemon that the user stops must stay stopped.
	daemon := a.runningDaemon()
	if process.OpensPages {
		attached, detach := context.WithCancel(ctx)
		defer detach()
		go a.openPages(attached, daemon, process.SandboxID)
	}
	options := attach.Options{
		Dial: func(ctx context.Context) (io.ReadWriteCloser, error) {
			conn, err := daemon.Attach(ctx, process)
			if daemonIsAway(err) {
				err = fmt.Errorf("%w: %w", attach.ErrDaemonAway, err)
			}
			return conn, err
		},
		Patience: daemonPatience, Stdout: a.stdout, Stderr: a.stderr, Signals: a.signals,
		TTY: request.TTY, Agent: request.Agent, DetachKeys: keys, Shared: isShared(),
	}
	if request.Stdin {
		options.Stdin = a.stdin
	}
	code, err := attach.Run(ctx, options)
	if err == nil && code != 0 {
		return exitStatus(code)
	}
	if err != nil && request.Agent && request.TTY && !api.HasCode(err, api.CodeNotFound) {
		return leftRunning{err}
	}
	return err
}

// openPages shows the sandbox's sign-in pages until ctx ends.
func (a *app) openPages(ctx context.Context, daemon *api.Client, sandboxID string) {
	for ctx.Err() == nil {
		page, err := daemon.NextPage(ctx, sandboxID)
		if err != nil { // the attachment reports a daemon that has gone
			time.Sleep(time.Second)
			continue
		}
		// The terminal may be raw, where a line needs its own carriage return.
		if err := browser.Open(page.URL); err != nil {
			fmt.Fprintf(a.stderr, "\r\nOpen this page in your browser (%s):\r\n%s\r\n", plaintext.Line(err.Error()), plaintext.Line(page.URL))
		}
		if page.Warning != "" {
			fmt.Fprintf(a.stderr, "\r\nWarning: %s\r\n", plaintext.Line(page.Warning))
		}
	}
}

func daemonIsAway(err error) bool {
	return errors.Is(err, launcher.ErrNotRunning) || errors.Is(err, api.ErrDisconnected)
}

// withTerminalVariables describes the user's terminal, unless env already does.
func withTerminalVariables(env []string) []string {
	kind := os.Getenv("TERM")
	// Images have descriptions of only the common terminals, which the others imitate.
	if !slices.Contains([]string{"xterm", "screen", "screen-256color", "tmux", "tmux-256color", "linux", "vt100", "dumb"}, kind) {
		kind = "xterm-256color"
	}
	for _, variable := range [][2]string{{"TERM=", kind}, {"COLORTERM=", os.Getenv("COLORTERM")}} {
		given := slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, variable[0]) })
		if !given && variable[1] != "" {
			env = append(env, variable[0]+variable[1])
		}
	}
	return env
}
