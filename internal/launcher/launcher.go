// Package launcher finds a home's daemon, starts one on demand, and waits for
// one to end.
package launcher

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/unixsock"
)

// ErrNotRunning means that nobody listens on the daemon's socket.
var ErrNotRunning = errors.New("the daemon is not running")

// ErrBusy is how the retire function of [Launcher.Replace] asks to be called again.
var ErrBusy = errors.New("the daemon is busy")

const (
	// busyPatience outlasts other commands' short requests.
	busyPatience = time.Second
	patience     = time.Minute
	pollInterval = 5 * time.Millisecond
	respawnPause = 200 * time.Millisecond
)

// Launcher reaches the daemon of one home.
type Launcher struct {
	Home home.Home
	// Environ is the caller's environment, of which the daemon gets very little.
	Environ []string
	// Command runs the daemon in the foreground. Nil means this program's
	// `daemon start`.
	Command []string
}

// Dial connects to a running daemon, or wraps [ErrNotRunning].
func (l Launcher) Dial(ctx context.Context) (net.Conn, error) {
	for {
		conn, err := unixsock.Dial(ctx, l.Home.DaemonSocket())
		switch {
		case err == nil:
			return conn, nil
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ENOTDIR):
			return nil, hint.With(ErrNotRunning, "start it with: sbx daemon start -d")
		case errors.Is(err, fs.ErrPermission):
			return nil, hint.With(fmt.Errorf("connect to the daemon: %w", err),
				"%s belongs to another user; set SBX_HOME to a folder of your own", l.Home.Folder)
		case !errors.Is(err, syscall.EAGAIN): // which means that the socket's backlog is full
			return nil, err
		}
		if err := pause(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
}

// Connect connects to the daemon, starting it if need be. Any number of
// processes may call it at once, and share one daemon.
func (l Launcher) Connect(ctx context.Context) (net.Conn, error) {
	if conn, err := l.Dial(ctx); !errors.Is(err, ErrNotRunning) {
		return conn, err
	}
	if err := l.Home.Ensure(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, l.tooSlow("answer"))
	defer cancel()
	unlock, err := lock(ctx, l.Home.StartLock())
	if err != nil {
		return nil, err
	}
	defer unlock()
	return l.start(ctx)
}

func (l Launcher) start(ctx context.Context) (net.Conn, error) {
	var exited <-chan error
	for {
		conn, err := l.Dial(ctx)
		if !errors.Is(err, ErrNotRunning) {
			return conn, err
		}
		if exited == nil {
			if exited, err = l.spawn(); err != nil {
				return nil, err
			}
		}
		select {
		case err = <-exited:
			// A clean exit means that another daemon, on its way up or down, has the lock.
			if exited = nil; err == nil {
				err = pause(ctx, respawnPause)
			}
		default:
			err = pause(ctx, pollInterval)
		}
		if err != nil {
			return nil, err
		}
	}
}

// Stop calls shutdown and waits until the daemon has ended. It reports whether
// there was one.
func (l Launcher) Stop(ctx context.Context, shutdown func(context.Context) error) (wasRunning bool, err error) {
	if _, err := os.Stat(l.Home.Folder); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, l.tooSlow("stop"))
	defer cancel()
	// Otherwise a successor could take the daemon's lock before it is seen free.
	unlock, err := lock(ctx, l.Home.StartLock())
	if err != nil {
		return false, err
	}
	defer unlock()
	return l.stop(ctx, shutdown)
}

// WhileStopped is [Launcher.Stop], and lets no command start a daemon until work is done.
func (l Launcher) WhileStopped(ctx context.Context, shutdown func(context.Context) error, work func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, l.tooSlow("stop"))
	defer cancel()
	unlock, err := lock(ctx, l.Home.StartLock())
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := l.stop(ctx, shutdown); err != nil {
		return err
	}
	return work()
}

// Replace starts a daemon in place of the one that retire ends, and lets no
// other command start one in between. If retire fails, it changes nothing.
func (l Launcher) Replace(ctx context.Context, retire func(context.Context) error) (replaced bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, l.tooSlow("make way for this release"))
	defer cancel()
	deadline := time.Now().Add(busyPatience)
	unlock, err := lock(ctx, l.Home.StartLock())
	if err != nil {
		return false, err
	}
	defer unlock()
	for err = retire(ctx); errors.Is(err, ErrBusy) && time.Now().Before(deadline); err = retire(ctx) {
		_ = pause(ctx, pollInterval) // retire meets the same end
	}
	if err != nil {
		return false, context.Cause(ctx)
	}
	if _, err := l.stop(ctx, func(context.Context) error { return nil }); err != nil {
		return false, err
	}
	conn, err := l.start(ctx)
	if err != nil {
		return false, err
	}
	return true, conn.Close()
}

func (l Launcher) stop(ctx context.Context, shutdown func(context.Context) error) (wasRunning bool, err error) {
	for asked := false; ; wasRunning = true {
		// A daemon may hang up as it ends, or not listen yet, so only the lock says that it has gone.
		asked = asked || shutdown(ctx) == nil
		daemonLock := flock.New(l.Home.DaemonLock())
		free, err := daemonLock.TryLock()
		if err != nil {
			return false, fmt.Errorf("check the daemon's lock: %w", err)
		}
		if free {
			return wasRunning || asked, daemonLock.Close()
		}
		if err := pause(ctx, pollInterval); err != nil {
			return true, err
		}
	}
}

func (l Launcher) tooSlow(verb string) error {
	return hint.With(fmt.Errorf("the daemon did not %s within %d seconds", verb, int(patience.Seconds())),
		"read its log at %s, and end the `sbx daemon start` process if it is stuck", l.Home.DaemonLog())
}

func lock(ctx context.Context, path string) (unlock func(), err error) {
	file := flock.New(path)
	if _, err := file.TryLockContext(ctx, pollInterval); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, hint.With(fmt.Errorf("lock %s: %w", path, err), "set SBX_HOME to a folder of your own on a local disk")
	}
	return func() { _ = file.Close() }, nil
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}
