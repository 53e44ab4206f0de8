//go:build linux

package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/stream"
)

func impatientTable(t *testing.T) *Table {
	root := t.TempDir()
	entry := fmt.Appendf(nil, "agent:x:%d:%d::/:/bin/sh\n", os.Getuid(), os.Getgid())
	if err := errors.Join(os.Mkdir(root+"/etc", 0o755), os.WriteFile(root+"/etc/passwd", entry, 0o644)); err != nil {
		t.Fatal(err)
	}
	table := NewTable(root, nil, false)
	table.patience = 0
	t.Cleanup(func() { table.Shutdown(time.Second) })
	return table
}

// startUntil starts a script, and waits until its process meets a condition.
func startUntil(t *testing.T, table *Table, script string, tty bool, condition func(*Process) bool) *Process {
	t.Helper()
	id, err := table.Start(protocol.ProcessSpec{Command: []string{"sh", "-c", script}, TTY: tty})
	if err != nil {
		t.Fatal(err)
	}
	p, err := table.Find(id)
	if err != nil {
		t.Fatal(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for !condition(p) {
		p.changed.Wait()
	}
	return p
}

func finished(p *Process) bool { return !p.finishedAt.IsZero() }

func dial(p *Process) func(context.Context) (io.ReadWriteCloser, error) {
	return func(context.Context) (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		go p.Serve(far)
		return near, nil
	}
}

func collect(t *testing.T, p *Process) string {
	t.Helper()
	var output bytes.Buffer
	if code, err := (stream.Session{Dial: dial(p), Stdout: &output}).Run(t.Context()); code != 0 || err != nil {
		t.Fatalf("code %d, error %v", code, err)
	}
	return output.String()
}

const lotsOfOutput = "head -c 3000000 /dev/zero; printf end"

func TestLoneTerminalKeepsRunningAndItsLatestOutput(t *testing.T) {
	output := collect(t, startUntil(t, impatientTable(t), lotsOfOutput, true, finished))
	if !strings.HasSuffix(output, "\x00end") || len(output) > stream.Window+pipeSize {
		t.Fatalf("%d bytes", len(output))
	}
}

func TestLoneHeadlessProcessLosesNothing(t *testing.T) {
	p := startUntil(t, impatientTable(t), lotsOfOutput, false, func(p *Process) bool { return p.output.Full() })
	if output := collect(t, p); len(output) != 3000003 {
		t.Fatalf("%d bytes", len(output))
	}
}

func TestUncollectedProcessesAreBounded(t *testing.T) {
	table := impatientTable(t)
	var last *Process
	for range 10 {
		last = startUntil(t, table, "head -c 900000 /dev/zero", false, finished)
	}
	if kept := table.trim(); kept > 4 {
		t.Errorf("%d are kept", kept)
	}
	if _, err := table.Find(last.id); err != nil {
		t.Error(err)
	}
}

func TestReplacedSessionCannotComeBack(t *testing.T) {
	p := startUntil(t, impatientTable(t), "true", false, finished)
	for _, test := range []struct {
		greeting stream.Attach
		admitted bool
	}{
		{stream.Attach{Session: 1, Attempt: 2}, true},
		{stream.Attach{Session: 1, Attempt: 1}, false},
		{stream.Attach{Session: 2, Attempt: 1}, true},
		{stream.Attach{Session: 1, Attempt: 3, Resumed: true}, false},
	} {
		if a, _ := p.admit(test.greeting); (a != nil) != test.admitted {
			t.Errorf("%+v: admitted is not %v", test.greeting, test.admitted)
		}
	}
	p.update(func() { p.attached = nil })
}
