//go:build linux

// Package process runs a sandbox's processes, which outlive the connections
// that attach to them, and its startup steps.
package process

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/guest/screen"
)

const (
	maxProcesses = 4096
	maxLabel     = 256
	// Finished processes that nobody collects are kept up to retainedBytes in
	// all, counting processOverhead for each besides its streams.
	retainedBytes   = 4 << 20
	processOverhead = 16 << 10
	// defaultPatience covers the gap between starting and attaching, and a
	// restart of the daemon.
	defaultPatience = 5 * time.Second
)

// Table holds the processes. It is safe for concurrent use.
type Table struct {
	// BeforeStart, if set before any process starts, sees each one's variables.
	BeforeStart func(environment []string)

	root        string
	environment []string
	reaper      *reaper
	// patience is how long a process without an attacher loses nothing.
	patience time.Duration
	// grace is how long a process that is being stopped has before it is killed.
	grace time.Duration

	mu        sync.Mutex // taken before a Process's
	processes []*Process
}

// NewTable returns a table that finds users under root and gives processes the
// image's environment. With isInit it answers for every process in the sandbox.
func NewTable(root string, environment []string, isInit bool) *Table {
	return &Table{root: root, environment: environment, reaper: newReaper(isInit), patience: defaultPatience, grace: protocol.StopGrace}
}

// Start starts a process and returns its ID, which no other boot repeats.
func (t *Table) Start(spec protocol.ProcessSpec) (string, error) {
	if len(spec.Label) > maxLabel {
		return "", fmt.Errorf("a process's label has %d bytes, and the limit is %d", len(spec.Label), maxLabel)
	}
	if t.trim() >= maxProcesses {
		return "", fmt.Errorf("the sandbox has reached its limit of %d commands: end some, or restart it", maxProcesses)
	}
	command, err := t.resolve(spec)
	if err != nil {
		return "", err
	}
	child, err := t.spawn(command, false)
	if err != nil {
		return "", err
	}
	p := &Process{id: strings.ToLower(rand.Text()[:12]), label: spec.Label, unwanted: spec.Background, table: t, child: child, aloneSince: time.Now()}
	p.changed.L, p.supervised = &p.mu, spec.Supervised
	if spec.Supervised && spec.TTY {
		p.screen = screen.New(int(spec.Size.Rows), int(spec.Size.Columns))
	}
	t.mu.Lock()
	t.processes = append(t.processes, p)
	t.mu.Unlock()
	go p.run(spec.Timeout)
	return p.id, nil
}

// Find returns the process that has an ID.
func (t *Table) Find(id string) (*Process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.processes {
		if p.id == id {
			return p, nil
		}
	}
	return nil, protocol.Errorf(protocol.CodeNoProcess, "the sandbox has no process %q: it has ended, or the sandbox has restarted", id)
}

// List describes the processes, oldest first.
func (t *Table) List() []protocol.ProcessInfo {
	var list []protocol.ProcessInfo
	t.each(func(p *Process) {
		list = append(list, protocol.ProcessInfo{
			ID: p.id, Label: p.label, TTY: p.child.terminal != nil, Attached: p.attached != nil, Exited: p.exited,
		})
	})
	return list
}

// Kill kills a process's group and forgets it.
func (t *Table) Kill(id string) error {
	p, err := t.Find(id)
	if err != nil {
		return err
	}
	p.update(func() {
		p.signal(unix.SIGKILL)
		p.unwanted = true
	})
	t.forget(p)
	return nil
}

// Shutdown asks every process to end, and waits at most limit for them to do
// so and for attachers to hear of it. The table cannot be used afterwards.
func (t *Table) Shutdown(limit time.Duration) {
	defer t.reaper.stop()
	t.each(func(p *Process) {
		if p.child.terminal != nil {
			p.signal(unix.SIGHUP) // Interactive shells ignore SIGTERM.
		}
	})
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGCONT} {
		if t.reaper.orphans {
			_ = unix.Kill(-1, signal)
		} else {
			t.each(func(p *Process) { p.signal(signal) })
		}
	}
	attached := func(p protocol.ProcessInfo) bool { return p.Attached }
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if !t.reaper.collect() && !slices.ContainsFunc(t.List(), attached) {
			return
		}
	}
}

// each visits the processes, oldest first, holding each one's lock.
func (t *Table) each(visit func(*Process)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.processes {
		p.mu.Lock()
		visit(p)
		p.mu.Unlock()
	}
}

func (t *Table) forget(p *Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.processes = slices.DeleteFunc(t.processes, func(other *Process) bool { return other == p })
}

// trim forgets the oldest finished processes beyond the bound, and returns how many processes remain.
func (t *Table) trim() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	var retained uint64
	for index, p := range slices.Backward(t.processes) {
		p.mu.Lock()
		if !p.finishedAt.IsZero() && p.attached == nil {
			retained += processOverhead + p.output.End() - p.output.Start() + p.input.End() - p.input.Start()
			if retained > retainedBytes && time.Since(p.aloneSince) >= t.patience {
				t.processes[index] = nil
			}
		}
		p.mu.Unlock()
	}
	t.processes = slices.DeleteFunc(t.processes, func(p *Process) bool { return p == nil })
	return len(t.processes)
}
