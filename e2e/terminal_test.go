package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// screen is a terminal window with sbx running in it.
type screen struct {
	t           *testing.T
	command     *exec.Cmd
	window, tty *os.File
	before      term.State

	mu     sync.Mutex
	output []byte
	read   int
}

func (u *user) terminal(rows, columns uint16, args ...string) *screen {
	u.t.Helper()
	window, tty, err := pty.Open()
	check(u.t, err)
	s := &screen{t: u.t, command: u.command(args...), window: window, tty: tty}
	s.resize(rows, columns)
	s.before = s.state()
	s.command.Stdin, s.command.Stdout, s.command.Stderr = tty, tty, tty
	s.command.SysProcAttr.Setctty = true
	check(u.t, s.command.Start())
	u.t.Cleanup(func() {
		_ = s.command.Process.Kill()
		tty.Close()
		window.Close()
	})
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := window.Read(buffer)
			s.mu.Lock()
			s.output = append(s.output, buffer[:n]...)
			s.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	return s
}

func (s *screen) state() term.State {
	state, err := term.GetState(int(s.tty.Fd()))
	check(s.t, err)
	return *state
}

func (s *screen) resize(rows, columns uint16) {
	check(s.t, pty.Setsize(s.window, &pty.Winsize{Rows: rows, Cols: columns}))
}

func (s *screen) send(keys string) {
	_, err := s.window.WriteString(keys)
	check(s.t, err)
}

var controlSequence = regexp.MustCompile(`\x1b\[[0-9;?<>=]*[A-Za-z]`)

func (s *screen) text() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return controlSequence.ReplaceAll(s.output, nil)
}

// expect waits for text to appear after the last text expected.
func (s *screen) expect(text string) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		shown := s.text()
		if at := bytes.Index(shown[min(s.read, len(shown)):], []byte(text)); at >= 0 {
			s.read += at + len(text)
			return
		}
	}
	s.t.Fatalf("no %q on the screen:\n%s", text, s.text())
}

// hangUp closes the window.
func (s *screen) hangUp() {
	check(s.t, s.window.Close())
	_, _ = s.tty.WriteString("wakes the window's reader, which holds it open")
	_ = s.command.Wait()
}

// wait returns the exit code, and checks that the terminal is as it was.
func (s *screen) wait() int {
	s.t.Helper()
	_ = s.command.Wait()
	if s.state() != s.before {
		s.t.Error("the terminal was not restored")
	}
	return s.command.ProcessState.ExitCode()
}

func TestTerminalIsFaithful(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		u.create("box")
		s := u.terminal(33, 111, "exec", "-it", "box", "sh", "-c", "stty size; exec bash --norc")
		s.expect("33 111")
		s.resize(50, 77)
		s.send("until [ \"$(stty size)\" != '33 111' ]; do sleep 0.05; done; stty size; echo $TERM\r")
		s.expect("50 77")
		s.expect("xterm-256color")

		s.send("sh -c 'echo wait$((1+1)); exec sleep 600'\r")
		s.expect("wait2")
		s.send("\x03")
		s.send("echo code=$?\r")
		s.expect("code=130")

		s.send("stty raw; echo raw$((1+1)); head -c 6 | od -An -tx1; stty -raw\r")
		s.expect("raw2")
		s.send("\x1b\x03\x13\xc3\xa9\r")
		s.expect("1b 03 13 c3 a9 0d")

		s.send("(exit 7); echo last$((1+1)); (exit 7)\r")
		s.expect("last2")
		s.expect("$ ")
		s.send("\x04")
		equal(t, "exit code after Ctrl-D", s.wait(), 7)
	})
}

func TestTerminalIsRestoredWhenSbxIsCutOff(t *testing.T) {
	u := newUser(t)
	u.create("box")
	for _, cut := range []func(*screen){
		func(s *screen) { check(t, s.command.Process.Signal(syscall.SIGTERM)) },
		func(s *screen) { check(t, s.command.Process.Signal(syscall.SIGHUP)) },
		func(*screen) { u.must("stop", "box") },
		func(*screen) { u.must("rm", "-f", "box") },
	} {
		s := u.terminal(24, 80, "exec", "-it", "box", "sh", "-c", "echo ready; exec sleep 600")
		s.expect("ready")
		if s.state() == s.before {
			t.Error("the terminal is not raw")
		}
		cut(s)
		if code := s.wait(); code == 0 {
			t.Errorf("exit code 0 after being cut off:\n%s", s.text())
		}
	}
}

func TestPipesAndExitCodes(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		u.create("box")
		data := make([]byte, 8<<20)
		rand.Read(data)
		copied := u.pipe(string(data), "exec", "-i", "box", "sh", "-c", "cat; echo warning >&2; exit 42")
		equal(t, "digest of stdout", sha256.Sum256([]byte(copied.stdout)), sha256.Sum256(data))
		equal(t, "stderr", copied.stderr, "warning\n")
		equal(t, "exit code", copied.code, 42)
		equal(t, "empty input", u.must("exec", "-i", "box", "wc", "-c"), "0")
		equal(t, "input without -i", u.pipe("text", "exec", "box", "wc", "-c").stdout, "0\n")
		equal(t, "the agent's input", u.pipe("echo piped; exit 3", "run", "--name", "box").code, 3)
		for code, args := range map[int][]string{
			137: {"box", "sh", "-c", "kill -9 $$"},
			127: {"box", "no-such-command"},
			126: {"box", "/etc/passwd"},
			125: {"no-such-sandbox", "true"},
		} {
			equal(t, fmt.Sprint("exit code of ", args), u.run(append([]string{"exec"}, args...)...).code, code)
		}
	})
}

func TestSignalsReachAHeadlessProcess(t *testing.T) {
	u := newUser(t)
	u.create("box")
	command := u.command("exec", "box", "sh", "-c", "trap 'exit 9' INT; touch ready; while :; do sleep 0.1; done")
	check(t, command.Start())
	eventually(t, "the process", func() bool { return exists(filepath.Join(u.work, "ready")) })
	check(t, command.Process.Signal(syscall.SIGINT))
	_ = command.Wait()
	equal(t, "exit code", command.ProcessState.ExitCode(), 9)
}

func TestAgentOutlivesItsTerminalAndTheDaemon(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		u.must("policy", "init", "deny-all")
		first := u.terminal(24, 80, "run", "shell")
		first.expect("$ ")
		first.send("memory=kept$((1+1)); echo $memory\r")
		first.expect("kept2")
		check(t, first.command.Process.Kill())
		_ = first.command.Wait()
		u.must("daemon", "stop")

		second := u.terminal(24, 80, "run", "shell")
		eventually(t, "the second terminal", func() bool { return second.state() != second.before })
		second.send("echo again-$memory\r")
		second.expect("again-kept2")
		u.killDaemon()
		u.must("daemon", "start", "-d")
		second.send("echo still-$memory; exit 5\r")
		second.expect("still-kept2")
		equal(t, "exit code", second.wait(), 5)
	})
}

func TestClosingTheWindowLeavesTheAgentRunning(t *testing.T) {
	u := newUser(t)
	u.must("policy", "init", "deny-all")
	first := u.terminal(24, 80, "run", "shell")
	first.expect("$ ")
	first.send("memory=kept$((1+1)); echo $memory\r")
	first.expect("kept2")
	first.hangUp()

	other := u.terminal(24, 80, "run", "shell", "--", "-c", "true")
	other.expect("an earlier agent is still running")
	equal(t, "exit code", other.wait(), 0)

	second := u.terminal(24, 80, "run", "shell", "-e", "ANTHROPIC_API_KEY="+newKey())
	second.expect("resuming")
	eventually(t, "the second terminal", func() bool { return second.state() != second.before })
	second.send("echo again-$memory\r")
	second.expect("again-kept2")
}

func TestProgramThatSuspendsItselfCarriesOn(t *testing.T) {
	u := newUser(t)
	u.create("box")
	// As Claude Code does on Ctrl-Z, though no shell is there to say fg.
	s := u.terminal(24, 80, "exec", "-it", "box", "python3", "-c", `import os, signal, tty
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT]); tty.setraw(0); print("ready", flush=True)
os.read(0, 1); os.kill(0, signal.SIGTSTP); signal.sigwait([signal.SIGCONT]); print("continued")`)
	s.expect("ready")
	s.send("\x1a")
	s.expect("continued")
	equal(t, "exit code", s.wait(), 0)
}

func TestNoOutputIsLostAcrossADaemonCrash(t *testing.T) {
	u := newUser(t)
	u.create("box")
	var output bytes.Buffer
	command := u.command("exec", "box", "sh", "-c", "seq 1 1000; touch half; until [ -e go ]; do sleep 0.05; done; seq 1001 900000")
	command.Stdout = &output
	check(t, command.Start())
	eventually(t, "the first half", func() bool { return exists(filepath.Join(u.work, "half")) })
	u.killDaemon()
	writeFile(t, filepath.Join(u.work, "go"), "")
	u.must("daemon", "start", "-d")
	check(t, command.Wait())
	var want strings.Builder
	for i := range 900000 {
		fmt.Fprintln(&want, i+1)
	}
	equal(t, "digest of the output", sha256.Sum256(output.Bytes()), sha256.Sum256([]byte(want.String())))
}
