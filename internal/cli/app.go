package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/interrupt"
	"github.com/sbx/sbx/internal/cli/progress"
	"github.com/sbx/sbx/internal/cli/prompt"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/launcher"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/sharedhost"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/sandbox"
)

// app is what every command shares.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	signals        *interrupt.Router
	server         Daemon
	debug, noInput bool

	onDemand   *api.Client
	checkBuild sync.Once

	// fetched maps a sandbox's name to the proof that its sent clone's work is safe.
	fetched sync.Map

	findingHost sync.Once
	host        *sharedhost.Host
	hostErr     error

	takingOver  sync.Once
	takeOverErr error
}

// daemon returns a client that starts the daemon, or replaces an older one, when it first needs one.
func (a *app) daemon() *api.Client {
	if a.onDemand == nil && isShared() {
		a.onDemand = a.sharedClient()
	} else if a.onDemand == nil {
		a.onDemand = a.client(a.connectToCurrent)
		a.onDemand.OnBuild, a.onDemand.Proxy = a.warnOfOtherBuild, upstream.ReadVariables(os.Getenv)
	}
	return a.onDemand
}

// runningDaemon returns a client that never starts the daemon.
func (a *app) runningDaemon() *api.Client { return a.client(launcher.Launcher.Dial) }

func (a *app) client(connect func(launcher.Launcher, context.Context) (net.Conn, error)) *api.Client {
	if isShared() {
		return a.sharedClient()
	}
	client := api.NewClient(func(ctx context.Context) (net.Conn, error) {
		l, err := locateDaemon()
		if err != nil {
			return nil, err
		}
		began := time.Now()
		conn, err := connect(l, ctx)
		if err == nil && a.debug {
			a.say("Debug: connected to %s in %s", l.Home.DaemonSocket(), time.Since(began).Round(time.Microsecond))
		}
		return conn, err
	})
	client.SSHAgent = os.Getenv("SSH_AUTH_SOCK")
	return client
}

func locateDaemon() (launcher.Launcher, error) {
	h, err := home.Locate(os.Getenv)
	return launcher.Launcher{Home: h, Environ: os.Environ()}, err
}

func (a *app) warnOfOtherBuild(build string) {
	a.checkBuild.Do(func() {
		number, revision := version.Current()
		if own := number + " " + revision; build != own {
			daemons, _, _ := strings.Cut(build, " ")
			a.warn("the daemon is another build (%s) than this sbx (%s); %s", build, own, version.Advice(number, daemons))
		}
	})
}

// say prints a line on stderr. The arguments may be untrusted.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stderr, plaintext.Line(fmt.Sprintf(format, args...)))
}

func (a *app) warn(format string, args ...any) { a.say("Warning: "+format, args...) }

func (a *app) note(format string, args ...any) { a.say("Note: "+format, args...) }

// result prints a line on stdout. The arguments may be untrusted.
func (a *app) result(format string, args ...any) error {
	_, err := fmt.Fprintln(a.stdout, plaintext.Line(fmt.Sprintf(format, args...)))
	return err
}

// results prints one value a line, for scripts.
func results[T any](a *app, items []T, value func(T) string) error {
	for _, item := range items {
		if err := a.result("%s", value(item)); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) showNotices(notices []sandbox.Progress) {
	for _, notice := range notices {
		fmt.Fprintln(a.stderr, progress.Message(notice))
	}
}

func (a *app) startProgress(quiet bool) *progress.Display {
	options := progress.Options{Quiet: quiet, Verbose: a.debug}
	if terminal.Is(a.stderr) && os.Getenv("TERM") != "dumb" {
		options.Columns = func() int {
			columns, _ := terminal.Size(a.stderr)
			return columns
		}
	}
	return progress.Start(a.stderr, options)
}

// withProgress is showProgress for an operation on a sandbox.
func (a *app) withProgress(quiet bool, operation func(report func(sandbox.Progress)) (api.Sandbox, error)) (box api.Sandbox, err error) {
	err = a.showProgress(quiet, func(report func(sandbox.Progress)) error {
		box, err = operation(report)
		return err
	})
	return box, err
}

// showProgress shows what operation reports.
func (a *app) showProgress(quiet bool, operation func(report func(sandbox.Progress)) error) (err error) {
	display := a.startProgress(quiet)
	defer func() { display.Finish(err) }()
	return operation(display.Report)
}

// canAsk reports whether someone is there to answer. Captured output means a script.
func (a *app) canAsk() bool {
	return !a.noInput && terminal.Is(a.stdin) && terminal.Is(a.stdout) && terminal.Is(a.stderr)
}

func (a *app) prompter() prompt.Prompter { return prompt.Prompter{In: a.stdin, Out: a.stderr} }

var errDeclined = errors.New("cancelled; nothing was changed")

// ask returns nil only if the user says yes.
func (a *app) ask(ctx context.Context, question string) error {
	yes, err := a.prompter().Confirm(ctx, plaintext.Line(question))
	if errors.Is(err, prompt.ErrNoAnswer) || err == nil && !yes {
		return errDeclined
	}
	return err
}

// confirm guards something that cannot be undone, which -f does without asking.
func (a *app) confirm(ctx context.Context, force bool, question string) error {
	switch {
	case force:
		return nil
	case !a.canAsk():
		return hint.With(fmt.Errorf("cannot ask without a terminal: %s", question), "add -f to go ahead without the question")
	}
	return a.ask(ctx, question)
}
