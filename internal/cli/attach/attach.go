// Package attach lends the user's terminal, streams and signals to a process in
// a sandbox, and takes them back however the process or the daemon ends.
package attach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/cli/interrupt"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/detachkeys"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/stream"
)

const (
	retryInterval = 100 * time.Millisecond
	// quickRetries pass in silence, so that a restart does not write over the program's screen.
	quickRetries = 5
	hangUpGrace  = time.Second

	saveTitle, restoreTitle = "\x1b[22;2t", "\x1b[23;2t"
)

// ErrDaemonAway is wrapped by a Dial error that waiting may mend.
var ErrDaemonAway = errors.New("the daemon is away")

// ErrDetached ends an attachment whose user typed the detach keys.
var ErrDetached = errors.New("detached")

// Options describes one attachment.
type Options struct {
	// Dial connects to the process, and never starts a daemon.
	Dial func(context.Context) (io.ReadWriteCloser, error)
	// Patience is how long to wait for a daemon that has gone.
	Patience time.Duration
	// Shared says that the daemon is not the user's to start.
	Shared bool
	// Stdin is nil if the process takes no input.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Signals        *interrupt.Router
	// TTY says that the process has a terminal.
	TTY bool
	// Agent leaves the process running if sbx is ended while it holds the user's
	// terminal, where any other gets a hang-up. Without a terminal, a signal
	// stops an agent for certain, and decides the exit code.
	Agent      bool
	DetachKeys detachkeys.Keys
}

// Size measures the user's terminal.
func Size(streams ...any) stream.Size {
	columns, rows := terminal.Size(streams...)
	return stream.Size{Rows: uint16(rows), Columns: uint16(columns)}
}

type attachment struct {
	Options
	giveUp  context.CancelCauseFunc
	ended   chan struct{}
	forward chan string
	raw     bool

	waiting  atomic.Bool
	received atomic.Int32
	endedBy  atomic.Pointer[interrupt.Error]
}

// Run returns the exit code of the process.
func Run(ctx context.Context, options Options) (code int, err error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	a := &attachment{Options: options, giveUp: giveUp, ended: make(chan struct{}), forward: make(chan string, interrupt.Insistent)}
	defer close(a.ended)
	a.raw = a.TTY && terminal.Is(a.Stdin)
	defer a.Signals.Handle(a.onSignal)()

	session := stream.Session{Dial: a.dial, Stdin: a.Stdin, Stdout: a.Stdout, Stderr: a.Stderr, Signals: a.forward}
	if a.raw {
		restore, err := terminal.Raw(a.Stdin)
		if err != nil {
			return 0, err
		}
		defer restore()
		session.Stdin = &keyboard{attachment: a}
	}
	if a.TTY {
		session.Size, session.Resize = Size(a.Stdout, a.Stdin, a.Stderr), a.sizes(ctx)
	}
	exitedByItself := false
	if a.TTY && terminal.Is(a.Stdout) {
		screen := terminal.NewScreen(a.Stdout)
		session.Stdout = screen
		if a.Agent {
			fmt.Fprint(a.Stdout, saveTitle)
			defer fmt.Fprint(a.Stdout, restoreTitle)
		}
		defer func() {
			if !exitedByItself {
				screen.Reset()
			}
			if !exitedByItself && a.Agent { // its cursor may be in the middle of what it drew
				fmt.Fprint(a.Stdout, "\r\n\x1b[J")
			}
		}()
	}

	code, err = session.Run(ctx)
	if cause := a.endedBy.Load(); cause != nil {
		return 0, *cause
	}
	if err != nil && ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	exitedByItself = err == nil && code <= 128
	return code, err
}

func (a *attachment) sizes(ctx context.Context) <-chan stream.Size {
	sizes := make(chan stream.Size)
	terminal.OnResize(ctx, func() {
		select {
		case sizes <- Size(a.Stdout, a.Stdin, a.Stderr):
		case <-ctx.Done():
		}
	})
	return sizes
}

func (a *attachment) onSignal(signal syscall.Signal) {
	cause := interrupt.Error{Signal: signal}
	switch {
	case a.waiting.Load(), a.raw && a.Agent, a.received.Add(1) >= interrupt.Insistent:
		a.giveUp(cause)
	case a.raw: // keys raise no signal in raw mode, so this one is meant for sbx
		a.endedBy.Store(&cause)
		a.forward <- "HUP"
		time.AfterFunc(hangUpGrace, func() { a.giveUp(cause) })
	default:
		if a.Agent {
			a.endedBy.CompareAndSwap(nil, &cause)
		}
		a.forward <- map[syscall.Signal]string{
			syscall.SIGINT: "INT", syscall.SIGTERM: "TERM", syscall.SIGHUP: "HUP", syscall.SIGQUIT: "QUIT",
		}[signal]
	}
}

func (a *attachment) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	defer a.waiting.Store(false)
	deadline := time.Now().Add(a.Patience)
	meanwhile, afterwards := "start it with `sbx daemon start -d`, or ", "start it with: sbx daemon start -d"
	if a.Shared {
		meanwhile, afterwards = "", "once `sbx ls` answers, run the command again"
	}
	for attempt := 0; ; attempt++ {
		conn, err := a.Dial(ctx)
		if !errors.Is(err, ErrDaemonAway) {
			if err == nil && attempt > quickRetries {
				a.say("The daemon is back.")
			}
			return conn, err
		}
		a.waiting.Store(true)
		if time.Now().After(deadline) {
			return nil, hint.With(fmt.Errorf("the daemon did not come back within %.0f seconds; the program may still be running in the sandbox", a.Patience.Seconds()),
				"%s", afterwards)
		}
		if attempt == quickRetries {
			a.say(fmt.Sprintf("The daemon has stopped. Waiting up to %.0f seconds for it; %spress Ctrl-C to give up.", a.Patience.Seconds(), meanwhile))
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(retryInterval):
		}
	}
}

func (a *attachment) say(line string) {
	if a.raw {
		line = "\r\n" + line + "\r"
	}
	fmt.Fprintln(a.Stderr, line)
}
