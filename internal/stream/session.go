package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"
)

// ErrTakenOver ends a session whose process has a newer attacher.
var ErrTakenOver = errors.New("another client has attached to this process, which keeps running there")

// errBroken marks a failure of the connection, which a new one may mend.
var errBroken = errors.New("the connection to the process broke")

// maxSilentConnections bounds consecutive connections that end before a welcome.
const maxSilentConnections = 30

// Session attaches local streams to one process.
type Session struct {
	// Dial connects to the process. It is called again whenever the connection
	// breaks, and does its own waiting: an error from it ends Run. Closing the
	// connection must interrupt its reads and writes.
	Dial func(ctx context.Context) (io.ReadWriteCloser, error)
	// Stdin is the process's input. With nil, neither input nor its end is sent.
	// A Read that is under way when Run returns is abandoned.
	Stdin io.Reader
	// Stdout and Stderr receive the output; nil discards it. When a write
	// fails, the process's own pipe is closed.
	Stdout, Stderr io.Writer
	// Size is the terminal's at first, and Resize carries its later ones.
	Size   Size
	Resize <-chan Size
	// Signals carries names such as "INT" and "TERM" for the process group.
	Signals <-chan string
}

// Run copies until the process exits, and returns its exit code: 128+n for
// signal n. No byte is lost or repeated when the connection is replaced.
// If ctx ends, Run detaches and the process keeps running.
//
// If a local stream failed for any reason but a closed pipe, Run returns that
// error along with the exit code.
func (s Session) Run(ctx context.Context) (exitCode int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &attacher{Session: s, id: rand.Uint64() | 1, size: s.Size}
	a.changed.L = &a.mu
	defer a.update(func() { a.finished = true })
	go a.collectEvents(ctx)

	for silent := 0; ; {
		conn, err := s.Dial(ctx)
		if err != nil {
			return 0, err
		}
		link := &link{conn: conn}
		exitCode, err = a.converse(ctx, link)
		switch {
		case err == nil:
			a.mu.Lock()
			defer a.mu.Unlock()
			return exitCode, a.localErr
		case ctx.Err() != nil:
			return 0, ctx.Err()
		case !errors.Is(err, errBroken):
			return 0, err
		case link.welcomed:
			silent = 0
		case silent == maxSilentConnections:
			return 0, err
		default:
			time.Sleep(time.Duration(silent) * 2 * time.Millisecond)
			silent++
		}
	}
}

// attacher is the state of a session that outlives its connections.
type attacher struct {
	Session
	id, attempts uint64

	mu      sync.Mutex
	changed sync.Cond
	resumed bool
	output  uint64
	input   Queue
	size    Size
	// signals[0] is the signal that the guest counts as number firstSignal.
	signals       []string
	firstSignal   uint64
	closedOutputs []Kind
	localErr      error
	finished      bool
}

func (a *attacher) update(change func()) {
	a.mu.Lock()
	change()
	a.mu.Unlock()
	a.changed.Broadcast()
}

func (a *attacher) collectEvents(ctx context.Context) {
	sizes, signals := a.Resize, a.Signals
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-sizes:
			if !open {
				sizes = nil
				continue
			}
			a.update(func() { a.size = size })
		case name, open := <-signals:
			if !open {
				signals = nil
				continue
			}
			a.update(func() { a.signals = append(a.signals, name) })
		}
	}
}

func (a *attacher) collectInput() {
	var buffer Buffer
	for {
		n, err := a.Stdin.Read(buffer.Room())
		if n > 0 && !a.queueInput(buffer.Frame(KindInput, n)) {
			return
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				a.update(func() { a.noteFailure("read the process's input", err) })
			}
			a.queueInput(NewFrame(KindInputEnd, nil))
			return
		}
	}
}

// queueInput waits for room in the window, and reports whether the session goes on.
func (a *attacher) queueInput(frame Frame) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.input.Full() && !a.finished {
		a.changed.Wait()
	}
	a.input.Push(frame)
	a.changed.Broadcast()
	return !a.finished
}

// noteFailure keeps the first local error. A closed pipe is not one: it is how
// `| head` says that it has enough.
func (a *attacher) noteFailure(action string, err error) {
	if a.localErr == nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, io.ErrClosedPipe) {
		a.localErr = fmt.Errorf("%s: %w", action, err)
	}
}
