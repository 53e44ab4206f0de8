package e2e

import (
	"crypto/sha256"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const detachKeys = "\x1dd"

// expectRaw waits for bytes that expect would leave out.
func (s *screen) expectRaw(sequences ...string) {
	s.t.Helper()
	for _, sequence := range sequences {
		eventually(s.t, strconv.Quote(sequence), func() bool { return strings.Contains(s.raw(), sequence) })
	}
}

func (s *screen) raw() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.output)
}

// fullScreen draws its heading once, and ignores SIGWINCH, so only sbx can bring it back.
const fullScreen = `printf 'before\n\033[?1049h\033[?2004h\033[?1002h\033[?1006h\033[?25l\033[H\033[1;32mheading\033[m'
until [ -e flood ]; do sleep 0.05; done
yes $'\033[5Htick' | head -c 2500000; printf '\033[7Hflooded'; touch flooded
while read -r line; do echo "$line at $(stty size)"; [ $line != quit ] || exit 6; done`

func TestDetachingAndReturning(t *testing.T) {
	u := newUser(t)
	u.must("policy", "init", "deny-all")
	first := u.terminal(24, 80, "run", "shell", "--name", "box", "--rm", "--", "-c", fullScreen)
	first.expect("Ctrl-] then d detaches")
	first.expect("heading")
	first.send(detachKeys)
	first.expect("return with: sbx run --name box")
	equal(t, "exit code of a detach", first.wait(), 0)
	first.expectRaw("\x1b[?1049l", "\x1b[?2004l", "\x1b[?1002l", "\x1b[?25h")

	writeFile(t, filepath.Join(u.work, "flood"), "")
	u.must("daemon", "restart")
	eventually(t, "more output than is kept", func() bool { return exists(filepath.Join(u.work, "flooded")) })
	second := u.terminal(30, 100, "run", "--name", "box", "--detach-keys", "ctrl-x")
	second.expectRaw("before", "\x1b[?1049h", "\x1b[0;1;32mheading", "flooded", "\x1b[?2004h", "\x1b[?1002h", "\x1b[?1006h", "\x1b[?25l")
	equal(t, "ticks replayed", strings.Count(second.raw(), "tick"), 1)
	second.send("hello\r")
	second.expect("hello at 30 100")
	t.Log("the guest:", u.sh("box", "grep -E '^Vm(RSS|HWM)' /proc/1/status"))

	own := u.terminal(24, 80, "run", "--name", "box")
	own.expect("--take-over")
	own.expect("$ ")
	own.send("exit 4\r")
	equal(t, "exit code of the second agent", own.wait(), 4)

	u.must("settings", "set", "terminal.detachKeys", "ctrl-p,ctrl-q")
	third := u.terminal(20, 60, "run", "--name", "box", "--take-over")
	second.expect("taken over")
	equal(t, "exit code after a take-over", second.wait(), 0)
	third.expect("Ctrl-P then Ctrl-Q detaches")
	third.expect("heading")
	third.send("quit\r")
	third.expect("quit at 20 60")
	equal(t, "the agent's exit code", third.wait(), 6)
	eventually(t, "--rm", func() bool { return len(u.sandboxes()) == 0 })
}

// busyAgent has a child in a session of its own, and would call a signal a success.
const busyAgent = `trap 'echo wound up; exit 0' TERM; (setsid sleep 6001 &); sleep 6002 & touch started-$0; wait`

func (u *user) startBusyAgent(mark string, flags ...string) (*exec.Cmd, *strings.Builder) {
	u.t.Helper()
	command, output := u.command(append(append([]string{"run", "shell"}, flags...), "--", "-c", busyAgent, mark)...), new(strings.Builder)
	command.Stdout, command.Stderr = output, output
	check(u.t, command.Start())
	eventually(u.t, "the agent", func() bool { return exists(filepath.Join(u.work, "started-"+mark)) })
	return command, output
}

func TestHeadlessAgentsEndWithTheirClient(t *testing.T) {
	u := newUser(t)
	u.create("box")
	survivors := func() string {
		return u.sh("box", `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o 'sleep 600[0-9]' | sort | xargs`)
	}
	const bystander = "sleep 6009"
	u.sh("box", "setsid "+bystander+" >/dev/null 2>&1 &")

	signalled, output := u.startBusyAgent("signal", "--name", "box")
	check(t, signalled.Process.Signal(syscall.SIGTERM))
	_ = signalled.Wait()
	equal(t, "exit code after SIGTERM", signalled.ProcessState.ExitCode(), 143)
	contains(t, output.String(), "wound up")
	equal(t, "left after SIGTERM", survivors(), bystander)

	late := u.run("run", "--name", "box", "--timeout", "500ms", "--", "-c", busyAgent, "late")
	equal(t, "exit code after --timeout", late.code, 124)
	contains(t, late.stderr, "stopped after 500ms")
	equal(t, "left after --timeout", survivors(), bystander)

	killed, _ := u.startBusyAgent("kill", "--name", "box")
	brief, _ := u.startBusyAgent("brief", "--name", "brief", "--rm")
	for _, command := range []*exec.Cmd{killed, brief} {
		check(t, command.Process.Kill())
		_ = command.Wait()
	}
	slowly(t, "the agent of a killed client to end", func() bool { return survivors() == bystander })
	slowly(t, "--rm", func() bool { return len(u.sandboxes()) == 1 })
}

func TestTheNextDaemonEndsOnlyAbandonedRuns(t *testing.T) {
	u := newUser(t)
	abandoned, _ := u.startBusyAgent("abandoned", "--name", "abandoned", "--rm")
	wanted, output := u.startBusyAgent("wanted", "--name", "wanted", "--rm")
	u.killDaemon()
	check(t, abandoned.Process.Kill())
	_ = abandoned.Wait()
	slowly(t, "--rm", func() bool { return len(u.sandboxes()) < 2 })
	u.must("exec", "wanted", "true")
	check(t, wanted.Process.Signal(syscall.SIGTERM))
	_ = wanted.Wait()
	equal(t, "exit code", wanted.ProcessState.ExitCode(), 143)
	contains(t, output.String(), "wound up")
	equal(t, "sandboxes left", len(u.sandboxes()), 0)
}

// slowly is eventually for a condition that costs a command.
func slowly(t *testing.T, what string, done func() bool) {
	t.Helper()
	eventually(t, what, func() bool {
		time.Sleep(500 * time.Millisecond)
		return done()
	})
}

// The size of the PTY is in TestTerminalIsFaithful.
func TestScriptingAndPastingOnATerminal(t *testing.T) {
	u := newUser(t)
	// underShell runs a line of shell, with sbx as $0, on a terminal.
	underShell := func(line string, args ...string) *screen {
		shell := *u
		shell.binary = "/bin/sh"
		return shell.terminal(24, 80, append([]string{"-c", line, u.binary}, args...)...)
	}

	// First use has two questions, on the policy and the kit. Nobody types here.
	mixin := u.mixin("greeter", "environment:\n  variables:\n    GREETING: hello\n")
	captured := underShell(`said=$("$0" run shell --name box --kit "$1" -- -c 'echo $GREETING'); echo "said $said, code $?"; "$0" rm box | cat`, mixin)
	captured.expect("said hello, code 0")
	captured.expect("add -f")
	captured.wait()

	piped := underShell(`: | "$0" exec -it box sh -c 'cat; echo empty; exit 3'; echo "code $?"
printf 'no newline' | "$0" exec -it box sh -c 'cat >/dev/null; seq 20000; exit 4'; echo "code $?"
echo 'echo from a pipe; exit 5' | "$0" run --name box; echo "code $?"`)
	for _, text := range []string{"empty", "code 3", "19999", "20000", "code 4", "from a pipe", "code 5"} {
		piped.expect(text)
	}
	piped.wait()

	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	paste := "\x1b[200~" + detachKeys + strings.Repeat(string(everyByte)+detachKeys+"é日本\r\n", 400) + "\x1b[201~"
	agent := u.terminal(31, 97, "run", "--name", "box", "--", "-c",
		fmt.Sprintf("stty size; stty raw -echo; echo ready; head -c %d | sha256sum; head -c 1 | od -An -tx1", len(paste)))
	agent.expect("31 97")
	agent.expect("ready")
	agent.send(paste)
	agent.expect(fmt.Sprintf("%x", sha256.Sum256([]byte(paste))))
	agent.send("\x1d") // held back only until it is clear that no d follows
	agent.expect(" 1d")
	equal(t, "exit code", agent.wait(), 0)
}

func TestTheRecipeForCIWorks(t *testing.T) {
	u, model, key, _ := claudeUser(t)
	u.must("secret", "rm", "anthropic", "-f")
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(readFile(t, "../docs/ci.md"), -1)
	if len(steps) != 2 {
		t.Fatalf("the page has %d scripts", len(steps))
	}
	job := steps[0][1]
	if model.port != "443" {
		job = strings.Replace(job, " --rm ", " --rm -e ANTHROPIC_BASE_URL="+model.url("api.anthropic.com")+" ", 1)
	}
	runner := u.with("PATH="+filepath.Dir(u.binary)+":/usr/bin:/bin", "ANTHROPIC_API_KEY="+key, "TASK=Write a greeting.")
	runner.binary = "/bin/sh"
	runner.must("-c", job)
	equal(t, "the answer", readFile(t, filepath.Join(u.work, "answer.txt")), "The greeting is written.\n")
	equal(t, "the edit", readFile(t, filepath.Join(u.work, "greeting.txt")), "hello from claude\n")
	equal(t, "sandboxes left", len(u.sandboxes()), 0)
	seen := model.seen()
	equal(t, "the key at the API", seen[len(seen)-1].Header.Get("X-Api-Key"), key)
	runner.must("-ec", steps[1][1])
	contains(t, u.run("daemon", "status").stdout, "stopped")
}
