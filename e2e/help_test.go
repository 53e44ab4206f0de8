package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
)

type diagnosedCheck struct{ ID, Status, Message, Detail, Hint string }

// diagnosed returns the checks by ID, and sees that the exit code and the summary agree with them.
func (u *user) diagnosed(secret string) map[string]diagnosedCheck {
	u.t.Helper()
	done := u.run("diagnose", "--json")
	if strings.Contains(done.String(), secret) {
		u.t.Errorf("a secret was printed: %s", done)
	}
	report := decode[struct {
		Checks  []diagnosedCheck
		Summary map[string]int
	}](u.t, done.stdout)
	checks, failed := map[string]diagnosedCheck{}, 0
	for _, c := range report.Checks {
		if checks[c.ID] = c; c.Status == "fail" {
			failed++
		}
	}
	equal(u.t, "failures in the summary", report.Summary["fail"], failed)
	equal(u.t, "exit code", done.code, min(failed, 1))
	return checks
}

func (c diagnosedCheck) is(t *testing.T, status string, words ...string) {
	t.Helper()
	all := strings.Join([]string{c.Message, c.Detail, c.Hint}, "\n")
	equal(t, c.ID+": "+all, c.Status, status)
	contains(t, all, words...)
}

func TestDiagnoseFindsRealFaults(t *testing.T) {
	u, key := newUser(t), newKey()
	docker := openEngine(t)
	u.setSecret("anthropic", key)
	u.create("box")
	id := u.sandboxes()[0].ID
	checks := u.diagnosed(key)
	for _, name := range []string{"engine", "daemon", "guest", "capture", "secrets", "state", "sandboxes", "settings"} {
		checks[name].is(t, "pass")
	}
	checks["guest"].is(t, "pass", "answers in 1 running sandbox")
	contains(t, checks["disk"].Message+checks["disk"].Detail, "is free for sbx's state")

	// A frozen sandbox, and a value that the daemon may still remember.
	check(t, docker.ContainerPause(t.Context(), docker.container(id)))
	check(t, filepath.WalkDir(filepath.Join(u.state, "secrets"), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".age") {
			writeFile(t, path, "damaged")
		}
		return err
	}))
	checks = u.diagnosed(key)
	check(t, docker.ContainerUnpause(t.Context(), docker.container(id)))
	checks["guest"].is(t, "fail", "box: the sandbox is running but does not answer", "sbx stop box")
	checks["secrets"].is(t, "fail", "anthropic")

	// The container goes behind sbx's back, and one that sbx never recorded comes.
	inspected, err := docker.ContainerInspect(t.Context(), docker.container(id))
	check(t, err)
	check(t, docker.ContainerRemove(t.Context(), inspected.ID, container.RemoveOptions{Force: true}))
	inspected.Config.Labels["sbx.sandbox"], inspected.Config.Labels["sbx.name"] = "stray-id", "stray"
	stray, err := docker.ContainerCreate(t.Context(), inspected.Config, &container.HostConfig{NetworkMode: "none"}, nil, nil, "")
	check(t, err)
	guests, _ := filepath.Glob(filepath.Join(u.state, "cache", "guest", "sbx-guest-*"))
	for _, guest := range guests {
		damaged := []byte(readFile(t, guest))
		damaged[0]++
		check(t, os.Remove(guest))
		check(t, os.WriteFile(guest, damaged, 0o555))
	}
	checks = u.diagnosed(key)
	check(t, docker.ContainerRemove(t.Context(), stray.ID, container.RemoveOptions{Force: true, RemoveVolumes: true}))
	checks["sandboxes"].is(t, "fail", "sbx recreate box", "holds sandbox stray (stray-id)", "label=sbx.sandbox=stray-id")
	checks["guest"].is(t, "fail", "is damaged", "rm -f")
	u.must("rm", "-f", "box")

	// The daemon cannot start, and the fix that is printed loses what the database knew.
	u.must("daemon", "stop")
	database := filepath.Join(u.state, "state.db")
	writeFile(t, database, strings.Repeat("damaged ", 100))
	checks = u.diagnosed(key)
	checks["engine"].is(t, "pass")
	checks["daemon"].is(t, "fail", "could not start")
	checks["state"].is(t, "fail", "damaged", "sbx daemon recover")
	check(t, os.Rename(database, database+".damaged"))
	check(t, os.RemoveAll(filepath.Join(u.state, "spare")))
	check(t, os.MkdirAll(filepath.Join(u.state, "sandboxes", "forgotten-id"), 0o700))
	u.diagnosed(key)["sandboxes"].is(t, "warn", "forgotten-id")
}

// dashboardShows waits for text. The dashboard sends only the cells that change, so a resize makes it send all.
func (s *screen) dashboardShows(text string) {
	s.t.Helper()
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	for turn, deadline := 0, time.Now().Add(time.Minute); time.Now().Before(deadline); turn++ {
		s.resize(30, uint16(150+turn%2))
		time.Sleep(100 * time.Millisecond)
		if shown := s.text(); strings.Contains(squeeze(string(shown[min(s.read, len(shown)):])), squeeze(text)) {
			s.read = len(shown)
			return
		}
	}
	s.t.Fatalf("no %q on the dashboard:\n%s", text, s.text())
}

var colourSequence = regexp.MustCompile(`\x1b\[([0-9]*;)*([349][0-8]|10[0-7])([;:][0-9]*)*m`)

func (s *screen) hasColour() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return colourSequence.Match(s.output)
}

func TestDashboard(t *testing.T) {
	u := newUser(t)
	site := u.internet().https(hello, "wanted.test")
	u.create("box")
	s := u.terminal(24, 80)
	s.dashboardShows("> box shell running")

	u.sh("box", "curl -s "+site.url("wanted.test"))
	s.dashboardShows("box blocked wanted.test:" + site.port)
	s.send("\ta")
	s.dashboardShows("Allow wanted.test:" + site.port + " for box? [y/N]")
	s.send("y")
	s.dashboardShows("Nothing is waiting")
	equal(t, "the answer once allowed", u.sh("box", "curl -s "+site.url("wanted.test")), "hello")

	s.send("sy")
	s.dashboardShows("> box shell stopped")
	s.send("s")
	s.dashboardShows("> box shell running")

	for _, key := range []string{"x", "\r"} {
		s.send(key)
		s.expect("agent@")
		s.send("echo in-$SANDBOX_NAME; exit\r")
		s.expect("in-box")
		s.expect("Press Enter to return")
		s.send("\r")
		s.dashboardShows("> box shell running")
	}

	u.must("daemon", "stop")
	s.dashboardShows("Not up to date. Error: the daemon is not running")
	s.send("q")
	equal(t, "exit code", s.wait(), 0)
	equal(t, "coloured", s.hasColour(), true)

	s = u.with("NO_COLOR=1").terminal(24, 80, "tui")
	s.dashboardShows("box blocked wanted.test")
	check(t, s.command.Process.Signal(syscall.SIGTERM))
	equal(t, "exit code", s.wait(), 143)
	equal(t, "coloured despite NO_COLOR", s.hasColour(), false)
}
