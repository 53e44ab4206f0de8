//go:build linux

package process

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	stopPoll = 20 * time.Millisecond
	// killRounds bounds the chase of processes that fork as fast as they are killed.
	killRounds = 100
)

// Stop ends a process and all that it started, and forgets it.
func (t *Table) Stop(id string) error {
	p, err := t.Find(id)
	if err != nil {
		return err
	}
	var stopped <-chan struct{}
	p.update(func() {
		p.unwanted = true
		stopped = p.beginStop(unix.SIGTERM)
	})
	<-stopped
	t.forget(p)
	return nil
}

// stopAfter enforces a time limit, until cancel is called.
func (p *Process) stopAfter(limit time.Duration) (cancel func() bool) {
	return time.AfterFunc(limit, func() {
		p.update(func() {
			if !p.exited && p.stopped == nil {
				p.timedOut = true
				p.beginStop(unix.SIGTERM)
			}
		})
	}).Stop
}

// onSignal passes on an attacher's signal. The caller holds mu.
func (p *Process) onSignal(signal unix.Signal) {
	ends := signal == unix.SIGINT || signal == unix.SIGTERM || signal == unix.SIGHUP || signal == unix.SIGQUIT
	if ends && p.supervised && p.child.terminal == nil {
		p.beginStop(signal)
	} else {
		p.signal(signal)
	}
}

// beginStop returns a channel that is closed when the process's family has
// gone. Only the first call sends the signal. The caller holds mu.
func (p *Process) beginStop(signal unix.Signal) <-chan struct{} {
	if p.stopped == nil {
		p.stopped = make(chan struct{})
		go func() {
			defer close(p.stopped)
			p.stopFamily(signal)
		}()
	}
	return p.stopped
}

// stopFamily lets the program wind up its children first, then asks those that
// remain, and kills whatever is left when the grace is over.
func (p *Process) stopFamily(signal unix.Signal) {
	family := newFamily(p.child.pid, p.child.tag)
	family.signal(0) // notes the children while their parents are known
	p.update(func() {
		if p.child.terminal != nil {
			p.signal(unix.SIGHUP) // Interactive shells ignore SIGTERM.
		}
		p.signal(signal)
		p.signal(unix.SIGCONT)
	})
	deadline := time.Now().Add(p.table.grace)
	p.mu.Lock()
	for !p.exited && time.Now().Before(deadline) {
		p.waitAtMost(time.Until(deadline))
	}
	p.mu.Unlock()
	for next := unix.SIGTERM; family.signal(next) && time.Now().Before(deadline); next = 0 {
		time.Sleep(stopPoll)
	}
	for round := 0; round < killRounds && family.signal(unix.SIGKILL); round++ {
		time.Sleep(stopPoll)
	}
}

// awaitStop holds back the exit code until a stop has reached the children too.
func (p *Process) awaitStop(code int) int {
	p.mu.Lock()
	stopped, timedOut := p.stopped, p.timedOut
	p.mu.Unlock()
	if stopped != nil {
		<-stopped
	}
	if timedOut {
		return protocol.ExitTimedOut
	}
	return code
}
