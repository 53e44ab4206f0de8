//go:build linux

package process

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/guest/screen"
	"github.com/sbx/sbx/internal/stream"
)

func supervise(t *testing.T, script string, spec protocol.ProcessSpec) *Process {
	t.Helper()
	table := impatientTable(t)
	table.grace = 200 * time.Millisecond
	spec.Command, spec.Supervised, spec.Stdin, spec.Dir = []string{"bash", "-c", script}, true, true, t.TempDir()
	id, err := table.Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	p, err := table.Find(id)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// await polls, since output that only the screen takes wakes nobody.
func await(t *testing.T, p *Process, condition func() bool) {
	t.Helper()
	for deadline, met := time.Now().Add(time.Minute), false; !met; time.Sleep(5 * time.Millisecond) {
		if p.update(func() { met = condition() }); time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}

func awaitScreen(t *testing.T, p *Process, text string) {
	t.Helper()
	await(t, p, func() bool { return bytes.Contains(p.screen.Paint(), []byte(text)) })
}

func queued(p *Process) (output string) {
	p.update(func() {
		for offset := p.output.Start(); offset < p.output.End(); offset += p.output.At(offset).Span() {
			output += string(p.output.At(offset).Payload())
		}
	})
	return output
}

func TestAttacherThatMissedOutputGetsTheScreen(t *testing.T) {
	p := supervise(t, `printf '\033[?1049h\033[?2004hheading'; read -r; yes $'\033[5Htick' | head -c 1500000; printf '\033[7Hdone'; read -r`, protocol.ProcessSpec{TTY: true})
	awaitScreen(t, p, "heading")
	p.admit(stream.Attach{Session: 1, Attempt: 1})
	if got := queued(p); got != "\x1b[?1049h\x1b[?2004hheading" {
		t.Errorf("the first attacher got %q", got)
	}
	p.update(func() { p.attached = nil })
	p.child.terminal.typeIfRoom([]byte("\n"))
	awaitScreen(t, p, "done")
	for _, greeting := range []stream.Attach{{Session: 1, Attempt: 2, Resumed: true}, {Session: 2, Attempt: 1, Size: stream.Size{Rows: 9, Columns: 40}}} {
		p.admit(greeting)
		got := queued(p)
		if !strings.Contains(got, "heading") || !strings.Contains(got, "\x1b[?2004h") || len(got) > 1000 || strings.HasPrefix(got, screen.Wipe) != greeting.Resumed {
			t.Errorf("%+v got %.1000q", greeting, got)
		}
	}
	if got := queued(p); strings.Contains(got, "\x1b[10H") {
		t.Errorf("a window of 9 rows got %q", got)
	}
	p.update(func() { p.attached = nil })
}

func TestLoneProgramLearnsWhereItsCursorIs(t *testing.T) {
	p := supervise(t, `stty -echo; read -r; printf '\033[3;7H\033[6n'; read -rd R at; echo "at ${at#??}"; read -r`, protocol.ProcessSpec{TTY: true})
	p.admit(stream.Attach{Session: 1, Attempt: 1})
	p.update(func() { p.attached = nil })
	p.child.terminal.typeIfRoom([]byte("\n"))
	awaitScreen(t, p, "at 3;7")
}

// stubborn prints the PIDs of a family that ignores signals. One has no parent, session or variable left.
const stubborn = `trap '' TERM INT; sleep 600 & echo $!; (env -i setsid sleep 600 & echo $!); echo $$ ready; exec sleep 600`

func TestStoppingEndsTheWholeFamily(t *testing.T) {
	bystander := supervise(t, "read -r", protocol.ProcessSpec{})
	for how, want := range map[string]int{"signal": 137, "timeout": protocol.ExitTimedOut, "call": 137} {
		p := supervise(t, stubborn, protocol.ProcessSpec{})
		for !strings.Contains(queued(p), "ready") {
			time.Sleep(5 * time.Millisecond)
		}
		pids, signals := strings.Fields(queued(p))[:3], make(chan string, 1)
		switch how {
		case "signal":
			signals <- "INT"
		case "timeout":
			p.stopAfter(time.Nanosecond)
		default:
			if err := p.table.Stop(p.id); err != nil {
				t.Fatal(err)
			}
		}
		if code, err := (stream.Session{Dial: dial(p), Stdout: io.Discard, Signals: signals}).Run(t.Context()); code != want || err != nil {
			t.Errorf("%s: code %d, error %v", how, code, err)
		}
		for _, text := range pids {
			pid, _ := strconv.Atoi(text)
			if _, alive := livingProcesses()[pid]; alive {
				t.Errorf("%s: process %d of %q lives", how, pid, pids)
			}
		}
	}
	if _, alive := livingProcesses()[bystander.child.pid]; !alive || newFamily(-1, bystander.child.tag).isTagged(os.Getpid()) {
		t.Error("a stop or a tag reached another process")
	}
}
