//go:build linux

package guest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/stream"
)

func TestCommands(t *testing.T) {
	s := newSandbox(t)
	withEnv := shell(`echo $A $B $HOME $USER $SHELL $(id -u)`)
	withEnv.Env, withEnv.User = []string{"B=spec"}, "1000"
	noInput := shell("cat")
	noInput.Stdin = false
	for name, test := range map[string]struct {
		spec                  protocol.ProcessSpec
		input, stdout, stderr string
		code                  int
	}{
		"both outputs":         {spec: shell("echo a; echo b >&2; exit 7"), stdout: "a\n", stderr: "b\n", code: 7},
		"killed":               {spec: shell("kill -9 $$"), code: 137},
		"empty input":          {spec: shell("cat")},
		"no input":             {spec: noInput, input: "ignored"},
		"streams by name":      {spec: shell("cat /dev/stdin >/dev/stdout"), input: "é\x00\r\n", stdout: "é\x00\r\n"},
		"environment":          {spec: withEnv, stdout: fmt.Sprintf("image spec /home/agent agent /bin/bash %d\n", s.uid)},
		"terminal":             {spec: terminal("stty size; stat -c %u $(tty)"), stdout: fmt.Sprintf("31 101\r\n%d\r\n", s.uid)},
		"terminal EOF":         {spec: terminal("n=$(wc -c); cat; exit $n"), input: "abc", stdout: "abc", code: 3},
		"terminal reopened":    {spec: terminal("exec <&- >&- 2>&-; echo back >/dev/tty"), stdout: "back\r\n"},
		"terminal drained":     {spec: terminal("head -c 3000000 /dev/zero"), stdout: strings.Repeat("\x00", 3000000)},
		"input that is unread": {spec: shell("exec <&-; echo done"), input: strings.Repeat("x", 4<<20), stdout: "done\n"},
	} {
		var stdout, stderr screen
		code, err := stream.Session{Dial: s.start(test.spec), Stdin: strings.NewReader(test.input), Stdout: &stdout, Stderr: &stderr}.Run(s.ctx)
		if err != nil || code != test.code || stdout.String() != test.stdout || stderr.String() != test.stderr {
			t.Errorf("%s: code %d, error %v, stdout %.80q, stderr %q", name, code, err, &stdout, &stderr)
		}
	}
	s.eventually("collected processes are forgotten", func() bool {
		processes, err := s.Processes(s.ctx)
		return err == nil && len(processes) == 0
	})
}

func TestInteractiveShellSeesTheEndOfInput(t *testing.T) {
	s := newSandbox(t)
	session := stream.Session{Dial: s.start(terminal("exec bash --norc")), Stdin: strings.NewReader("sh -c 'exit 9'\n")}
	if code, err := session.Run(s.ctx); code != 9 || err != nil {
		t.Fatalf("code %d, error %v", code, err)
	}
}

func TestStartErrors(t *testing.T) {
	s := newSandbox(t)
	must(t, os.WriteFile(s.folder+"/plain", []byte("#!/bin/sh\n"), 0o644))
	must(t, os.WriteFile(s.folder+"/crlf", []byte("#!/bin/sh\r\n"), 0o755))
	must(t, os.WriteFile(s.folder+"/junk", []byte("junk"), 0o755))
	path := []string{"PATH=" + s.folder}
	for _, test := range []struct {
		spec protocol.ProcessSpec
		is   error
		text string
	}{
		{protocol.ProcessSpec{}, client.ErrCommandNotFound, "no command"},
		{protocol.ProcessSpec{Command: []string{"sh"}, Env: path}, client.ErrCommandNotFound, s.folder},
		{protocol.ProcessSpec{Command: []string{"plain"}, Env: path}, client.ErrNotExecutable, "plain"},
		{protocol.ProcessSpec{Command: []string{"./crlf"}, Dir: s.folder, TTY: true}, client.ErrNotExecutable, "CRLF"},
		{protocol.ProcessSpec{Command: []string{"junk"}, Env: path}, client.ErrNotExecutable, "#!"},
		{protocol.ProcessSpec{Command: []string{"/"}}, client.ErrNotExecutable, "permission denied"},
		{protocol.ProcessSpec{Command: []string{"true"}, Dir: "/no such"}, nil, "/no such"},
		{protocol.ProcessSpec{Command: []string{"true"}, User: "zoë"}, nil, "zoë"},
	} {
		_, err := s.Start(s.ctx, test.spec)
		if err == nil || !strings.Contains(err.Error(), test.text) || (test.is != nil && !errors.Is(err, test.is)) {
			t.Errorf("%+v: %v", test.spec, err)
		}
	}
	if _, err := s.Attach(s.ctx, "absent"); !errors.Is(err, client.ErrNoProcess) {
		t.Errorf("attach: %v", err)
	}
}

func TestBackgroundChildOutlivesItsParent(t *testing.T) {
	s := newSandbox(t)
	spec := shell("(until [ -e go ]; do sleep 0.01; done; head -c 500000 /dev/zero && touch survived) & echo parent")
	spec.Dir = s.folder
	var output screen
	if code, err := s.Run(s.ctx, spec, &output); code != 0 || err != nil || output.String() != "parent\n" {
		t.Fatalf("code %d, error %v, output %q", code, err, &output)
	}
	must(t, os.WriteFile(s.folder+"/go", nil, 0o644))
	s.eventually("the child has written", func() bool { return syscall.Access(s.folder+"/survived", 0) == nil })
}

type endless struct{}

func (endless) Read(data []byte) (int, error) { return len(data), nil }

func TestUnreadInputBlocksNeitherOutputNorSignals(t *testing.T) {
	s := newSandbox(t)
	var output screen
	signals := make(chan string)
	dial := s.start(shell("head -c 5000000 /dev/zero; echo ready; sleep 60"))
	finished := runInBackground(s.ctx, stream.Session{Dial: dial, Stdin: endless{}, Stdout: &output, Signals: signals})
	s.awaitText(&output, "ready")
	signals <- "TERM"
	if got := <-finished; got != (outcome{code: 143}) {
		t.Fatal(got)
	}
}

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestFailingStdout(t *testing.T) {
	s := newSandbox(t)
	for _, spec := range []protocol.ProcessSpec{shell("exec yes"), terminal("exec yes")} {
		if code, err := (stream.Session{Dial: s.start(spec), Stdout: failingWriter{syscall.EPIPE}}).Run(s.ctx); code != 141 || err != nil {
			t.Errorf("terminal %v: code %d, error %v", spec.TTY, code, err)
		}
	}
	if _, err := s.Run(s.ctx, shell("echo lost"), failingWriter{syscall.ENOSPC}); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a full disk gave %v", err)
	}
}

func TestTakeoverResizeAndInterrupt(t *testing.T) {
	s := newSandbox(t)
	dial := s.start(terminal("trap 'stty size' WINCH; trap 'exit 5' INT; echo ready; while :; do sleep 0.01; done"))
	var first, second screen
	replaced := runInBackground(s.ctx, stream.Session{Dial: dial, Stdout: &first})
	s.awaitText(&first, "ready")

	keys, keyboard := io.Pipe()
	defer keyboard.Close()
	sizes := make(chan stream.Size)
	finished := runInBackground(s.ctx, stream.Session{Dial: dial, Stdin: keys, Stdout: &second, Resize: sizes})
	if got := <-replaced; !errors.Is(got.err, stream.ErrTakenOver) {
		t.Fatal(got)
	}
	s.awaitText(&second, "31 101")
	sizes <- stream.Size{Rows: 50, Columns: 132}
	s.awaitText(&second, "50 132")
	_, _ = keyboard.Write([]byte{3})
	if got := <-finished; got != (outcome{code: 5}) {
		t.Fatal(got)
	}
}

func TestCancelledRunKillsTheGroup(t *testing.T) {
	s := newSandbox(t)
	ctx, cancel := context.WithCancel(s.ctx)
	var output screen
	finished := make(chan error)
	go func() {
		_, err := s.Run(ctx, shell("sleep 600 & echo $!; wait"), &output)
		finished <- err
	}()
	s.awaitText(&output, "\n")
	cancel()
	if err := <-finished; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(output.String()))
	must(t, err)
	s.eventually("the grandchild has died", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(status), ") Z ")
	})
}

func TestShutdownHangsUpOnTerminals(t *testing.T) {
	s := newSandbox(t)
	var output screen
	finished := runInBackground(s.ctx, stream.Session{Dial: s.start(terminal("trap '' TERM; echo ready; read line")), Stdout: &output})
	s.awaitText(&output, "ready")
	s.shutdown()
	if got := <-finished; got != (outcome{code: 129}) {
		t.Fatal(got)
	}
}

func BenchmarkThroughCat(b *testing.B) {
	const size = 256 << 20
	s := newSandbox(b)
	b.SetBytes(size)
	for b.Loop() {
		_, err := stream.Session{Dial: s.start(shell("exec cat")), Stdin: io.LimitReader(endless{}, size)}.Run(s.ctx)
		must(b, err)
	}
}
