package cli

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// user runs sbx on a terminal of its own.
type user struct {
	t             *testing.T
	folder        string
	keyboard, tty *os.File
	modes         term.State
	sbx           *exec.Cmd
	output        chan string
	screen        string
	matched       int
}

func newUser(t *testing.T) *user {
	t.Parallel()
	u := &user{t: t, folder: t.TempDir(), output: make(chan string, 1024)}
	var err error
	u.keyboard, u.tty, err = pty.Open()
	u.must(err)
	u.must(pty.Setsize(u.keyboard, &pty.Winsize{Rows: 30, Cols: 100}))
	u.modes = u.currentModes()
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := u.keyboard.Read(buffer)
			if err != nil {
				return
			}
			u.output <- string(buffer[:n])
		}
	}()
	t.Cleanup(func() {
		_, _ = u.tty.Close(), u.keyboard.Close()
		u.must(stopDaemon(isolated(u.folder)))
	})
	return u
}

func (u *user) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

func (u *user) currentModes() term.State {
	state, err := term.GetState(int(u.tty.Fd()))
	u.must(err)
	return *state
}

func (u *user) start(args ...string) {
	u.sbx = exec.CommandContext(u.t.Context(), "sbx", args...)
	u.sbx.Env, u.sbx.Stdin, u.sbx.Stdout, u.sbx.Stderr = isolated(u.folder), u.tty, u.tty, u.tty
	u.must(u.sbx.Start())
}

func (u *user) expect(text string) {
	u.t.Helper()
	for deadline := time.After(30 * time.Second); ; {
		if at := strings.Index(u.screen[u.matched:], text); at >= 0 {
			u.matched += at + len(text)
			return
		}
		select {
		case more := <-u.output:
			u.screen += more
		case <-deadline:
			u.t.Fatalf("%q never appeared in:\n%q", text, u.screen)
		}
	}
}

func (u *user) answer(question, keys string) {
	u.t.Helper()
	u.expect(question)
	_, err := io.WriteString(u.keyboard, keys)
	u.must(err)
}

func (u *user) signalAfter(text string, signal syscall.Signal) {
	u.t.Helper()
	u.expect(text)
	u.must(u.sbx.Process.Signal(signal))
}

// exits checks the code, and that the terminal is as it was.
func (u *user) exits(code int) {
	u.t.Helper()
	_ = u.sbx.Wait()
	if got := u.sbx.ProcessState.ExitCode(); got != code || u.currentModes() != u.modes {
		u.t.Fatalf("exit code %d, want %d; terminal restored: %t", got, code, u.currentModes() == u.modes)
	}
}

func (u *user) expectChanges(want string) {
	u.t.Helper()
	if got, _ := os.ReadFile(filepath.Join(u.folder, "state", "changes")); string(got) != want {
		u.t.Errorf("the daemon saw %q, want %q", got, want)
	}
}

func (u *user) createBox() {
	u.start("create", "shell", "--name", "box", "--yes")
	u.exits(0)
}

func TestFirstRunAsksForConsentPolicyAndKey(t *testing.T) {
	u := newUser(t)
	u.start("run", "claude", filepath.Join(u.folder, "app"), "--kit", "./testdata/team")
	u.answer("Create it? [y/N]", "y\n")
	u.answer("Allow this? [y/N]", "yes\n")
	u.answer("Choose 1-3", "3\n")
	u.answer("Enter skips", "hunter22\x7f\r")
	u.expect(`env=["TERM=xterm-256color"] stdin=true tty=true size={30 100}`)
	u.exits(0)
	u.expectChanges("preset deny-all\nsecret /anthropic=hunter2\ncreate claude-app consent=true env=[]\n")
	if strings.Contains(u.screen, "hunter2") {
		t.Error("the key was echoed")
	}
}

func TestDecliningWritesNothing(t *testing.T) {
	u := newUser(t)
	app := filepath.Join(u.folder, "app")
	u.start("run", "claude", app, "--kit", "./testdata/team")
	u.answer("Create it?", "y\n")
	u.answer("Allow this?", "\n")
	u.exits(1)
	u.expectChanges("")
	if _, err := os.Stat(app); err == nil {
		t.Error("the new folder was left behind")
	}
}

func TestInterruptedHiddenPromptRestoresEcho(t *testing.T) {
	u := newUser(t)
	u.start("secret", "set", "github")
	u.answer("(hidden)", "half\x03")
	u.exits(130)
	u.start("secret", "set", "github")
	u.signalAfter("(hidden)", syscall.SIGTERM)
	u.exits(143)
	u.expectChanges("")
}

func TestCancelledCreationIsUndoneBeforeExit(t *testing.T) {
	u := newUser(t)
	u.start("create", "shell", "--name", "box", "--yes", "--template", "endless")
	u.signalAfter("Preparing the image", syscall.SIGTERM)
	u.exits(130)
	u.expectChanges("undo box\n")
}

func TestRecreateAsksAndCanBeCancelled(t *testing.T) {
	u := newUser(t)
	u.createBox()
	u.start("recreate", "box")
	u.expect("loses its installed packages")
	u.answer("Recreate it? [y/N]", "\n")
	u.exits(1)
	u.start("recreate", "box", "--yes", "--template", "endless")
	u.signalAfter("Recreating", syscall.SIGINT)
	u.expect("Sandbox box keeps its kits")
	u.exits(130)
	u.start("recreate", "box", "--kit", "./testdata/team")
	u.answer("Allow this, and recreate it? [y/N]", "y\n")
	u.exits(0)
	u.expectChanges("create box consent=false env=[]\nroll back box\nchange box kits=[shell team] args=map[] consent=true\n")
}

func TestTerminalIsLentAndTakenBack(t *testing.T) {
	u := newUser(t)
	u.start("run", "shell", u.folder, "--name", "box", "--yes", "--rm", "--", "cat")
	u.answer("ready", "\x03\r")
	u.expect(`input "\x03\r"`)
	u.must(pty.Setsize(u.keyboard, &pty.Winsize{Rows: 40, Cols: 120}))
	u.must(u.sbx.Process.Signal(syscall.SIGWINCH))
	u.signalAfter("resized {40 120}", syscall.SIGTERM)
	u.expect("\x1b[?1049l")
	u.expect("The agent keeps running")
	u.exits(143)
	u.expectChanges("create box consent=false env=[]\n")
}

func TestSignalsAreForwardedWithoutATerminal(t *testing.T) {
	u := newUser(t)
	u.createBox()
	u.start("exec", "box", "cat")
	u.signalAfter("tty=false", syscall.SIGINT)
	u.signalAfter("signal INT", syscall.SIGTERM)
	u.exits(42)

	u.start("exec", "box", "cat")
	u.signalAfter("tty=false", syscall.SIGINT)
	u.signalAfter("signal INT", syscall.SIGINT)
	u.signalAfter("signal INT", syscall.SIGINT)
	u.exits(130)
}

func TestCtrlCGivesUpOnAStoppedDaemon(t *testing.T) {
	u := newUser(t)
	u.createBox()
	u.start("exec", "-it", "box", "cat")
	u.expect("ready")
	u.must(stopDaemon(isolated(u.folder)))
	u.answer("sbx daemon start -d", "\x03")
	u.expect("\x1b[?1049l")
	u.exits(130)
	u.start("daemon", "status")
	u.expect("Status: stopped")
	u.exits(0)
}
