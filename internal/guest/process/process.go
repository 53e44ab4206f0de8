//go:build linux

package process

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/screen"
	"github.com/sbx/sbx/internal/stream"
)

// Process is a child whose streams wait for whoever attaches.
type Process struct {
	id, label  string
	table      *Table
	child      *child
	supervised bool

	mu            sync.Mutex
	changed       sync.Cond
	input, output stream.Queue
	signals       uint64
	// owner is the latest attacher's greeting, and attached its connection, if it has one.
	owner    stream.Attach
	attached *attachment
	// aloneSince is when the process started or last lost its attacher.
	aloneSince time.Time
	// exited says that the PID is no longer ours, and finishedAt when the exit code was queued.
	exited     bool
	finishedAt time.Time
	// dropped says that output was lost, and unwanted that all of it may be.
	dropped, unwanted bool
	// screen, if kept, has seen all output. stale says that the queue cannot be replayed.
	screen *screen.Screen
	stale  bool
	// stopped is nil until a stop begins, and closed when that is complete.
	stopped  chan struct{}
	timedOut bool
}

func (p *Process) update(change func()) {
	p.mu.Lock()
	change()
	p.mu.Unlock()
	p.changed.Broadcast()
}

func (p *Process) run(timeout time.Duration) {
	go p.feed()
	if timeout > 0 {
		defer p.stopAfter(timeout)()
	}
	code := p.awaitStop(p.child.wait(p.emit, func() { p.update(func() { p.exited = true }) }))
	p.update(func() {
		p.dropScreen()
		p.output.Push(stream.NewFrame(stream.KindExit, []byte{byte(code)}))
		p.finishedAt = time.Now()
	})
	p.table.trim()
}

// emit queues output once there is room. Only a terminal that has been left
// alone makes room by itself, at the cost of its oldest output.
func (p *Process) emit(frame stream.Frame) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.outputFull() {
		abandoned := p.child.terminal != nil && p.attached == nil
		patience := p.table.patience - time.Since(p.aloneSince)
		switch {
		case p.unwanted && p.attached == nil, abandoned && patience <= 0:
			start := p.output.Start()
			p.output.Release(start + p.output.At(start).Span())
			p.dropped, p.stale = true, true
		case abandoned:
			p.waitAtMost(patience)
		default:
			p.changed.Wait()
		}
	}
	p.follow(frame.Payload())
	if p.screen != nil && p.stale { // the next attacher gets a picture instead
		p.output.Release(p.output.End())
		return
	}
	p.output.Push(frame)
	p.changed.Broadcast()
}

// waitAtMost is changed.Wait with a limit.
func (p *Process) waitAtMost(limit time.Duration) {
	defer time.AfterFunc(limit, func() { p.update(func() {}) }).Stop()
	p.changed.Wait()
}

// feed hands queued input to the program. Input that it will not take is
// discarded, as a pipe with no reader would.
func (p *Process) feed() {
	for widened := false; ; {
		p.mu.Lock()
		for p.input.Start() == p.input.End() && !p.exited {
			p.changed.Wait()
		}
		offset, exited := p.input.Start(), p.exited
		frame, session := p.input.At(offset), p.owner.Session
		p.mu.Unlock()

		switch {
		case exited:
			return
		case p.child.stdin == nil:
		case frame.Kind() == stream.KindInput:
			if !widened && len(frame.Payload()) >= pipeSize {
				widen(p.child.stdin)
				widened = true
			}
			_, _ = p.child.stdin.Write(frame.Payload())
			p.child.undoSuspend(frame.Payload())
		case p.child.terminal == nil:
			closeAll(p.child.stdin)
		default:
			p.repeatEOF(session, offset+frame.Span())
		}
		p.update(func() { p.input.Release(offset + frame.Span()) })
	}
}

// repeatEOF makes the end of input last, as a pipe's does. A terminal's serves
// one read, only flushes an unfinished line, and is lost when a shell changes modes.
func (p *Process) repeatEOF(session, inputEnd uint64) {
	p.child.terminal.typeEOF()
	p.mu.Lock()
	defer p.mu.Unlock()
	pause := 50 * time.Millisecond
	for next := time.Now().Add(pause); !p.exited && p.owner.Session == session && p.input.End() == inputEnd; {
		if remaining := time.Until(next); remaining > 0 {
			p.waitAtMost(remaining)
			continue
		}
		if p.attached != nil && !p.child.terminal.hasUnreadInput() {
			p.child.terminal.typeEOF()
		}
		pause = min(2*pause, time.Second)
		next = time.Now().Add(pause)
	}
}

// signal signals the process's group. The caller holds mu.
func (p *Process) signal(signal unix.Signal) {
	if !p.exited && signal != 0 {
		_ = unix.Kill(-p.child.pid, signal)
	}
}

// closeOutput lets the program know that nobody reads one of its outputs.
func (p *Process) closeOutput(kind stream.Kind) {
	switch {
	case kind == stream.KindStderr:
		closeAll(p.child.stderr)
	case p.child.terminal != nil:
		// A terminal raises no SIGPIPE by itself. Closing it hangs up on the rest.
		p.child.terminal.signalForeground(unix.SIGPIPE)
		closeAll(p.child.stdout)
	default:
		closeAll(p.child.stdout)
	}
}
