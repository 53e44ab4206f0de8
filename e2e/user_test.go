package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/enginetest"
)

// user is a person with a home directory, a project in it and an SBX_HOME.
type user struct {
	t                       *testing.T
	binary                  string
	root, home, state, work string
	env                     []string
	credential              *syscall.Credential
}

// newUser runs the test in parallel, as the user that runs the tests.
func newUser(t *testing.T) *user {
	t.Helper()
	t.Parallel()
	needTemplate(t, "shell")
	return newBareUser(t, os.Getuid())
}

func newBareUser(t *testing.T, uid int) *user {
	t.Helper()
	return newUserOf(t, uid, enginetest.Host(t))
}

func newUserOf(t *testing.T, uid int, engine string) *user {
	t.Helper()
	binary, err := buildSbx()
	check(t, err)
	root, err := os.MkdirTemp(shared, "user")
	check(t, err)
	root, err = filepath.EvalSymlinks(root)
	check(t, err)
	u := &user{t: t, binary: binary, root: root, home: filepath.Join(root, "home")}
	// Longer than a socket's path may be, and as odd as people make them.
	u.state = filepath.Join(root, "état of sbx", strings.Repeat("long-", 20))
	u.work = filepath.Join(u.home, "my projét")
	check(t, os.MkdirAll(u.work, 0o755))
	u.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + u.home, "SBX_HOME=" + u.state, "DOCKER_HOST=" + engine, "TERM=xterm-256color",
		"SBX_TEMPLATE_SOURCE=local", "GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(root, "race"),
	}
	if uid != os.Getuid() {
		u.become(uid, strings.TrimPrefix(engine, "unix://"))
	}
	t.Cleanup(u.cleanUp)
	u.must("settings", "set", "secret.store", "file")
	return u
}

// become makes the user another one, in the group that may use the engine.
func (u *user) become(uid int, socket string) {
	if os.Getuid() != 0 {
		u.t.Skip("only root can run sbx as another user")
	}
	info, err := os.Stat(socket)
	check(u.t, err)
	u.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid), Groups: []uint32{info.Sys().(*syscall.Stat_t).Gid}}
	check(u.t, filepath.WalkDir(u.root, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, uid, uid) }))
}

func (u *user) cleanUp() {
	if removed := u.run("rm", "--all", "--force"); removed.code != 0 {
		u.t.Errorf("clean up: %s", removed)
	}
	u.run("daemon", "stop")
	reports, _ := filepath.Glob(filepath.Join(u.root, "race*"))
	for _, report := range reports {
		u.t.Errorf("data race:\n%s", readFile(u.t, report))
	}
}

// with returns the same user in a shell with more variables.
func (u *user) with(env ...string) *user {
	other := *u
	other.env = slices.Concat(u.env, env)
	return &other
}

// withoutRaceDetector is for tests of the daemon's memory, which the detector multiplies.
func (u *user) withoutRaceDetector() *user {
	u.must("daemon", "stop")
	return u.with("GORACE=")
}

func (u *user) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	u.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, u.binary, args...)
	command.Dir, command.Env = u.work, u.env
	command.SysProcAttr = &syscall.SysProcAttr{Credential: u.credential, Setsid: true}
	return command
}

type result struct {
	args           []string
	stdout, stderr string
	code           int
}

func (r result) String() string {
	return fmt.Sprintf("sbx %q: exit %d\nstdout: %s\nstderr: %s", r.args, r.code, r.stdout, r.stderr)
}

func (u *user) run(args ...string) result { return u.pipe("", args...) }

func (u *user) pipe(stdin string, args ...string) result {
	var stdout, stderr bytes.Buffer
	command := u.command(args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		return result{args, "", err.Error(), -1}
	}
	return result{args, stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func (u *user) must(args ...string) string {
	u.t.Helper()
	done := u.run(args...)
	if done.code != 0 {
		u.t.Fatal(done)
	}
	return strings.TrimSpace(done.stdout)
}

// refused expects exit code 1 and these words on stderr.
func (u *user) refused(args []string, words ...string) {
	u.t.Helper()
	done := u.run(args...)
	if done.code != 1 {
		u.t.Fatalf("not refused: %s", done)
	}
	contains(u.t, done.stderr, words...)
}

// create makes a shell sandbox on the user's project.
func (u *user) create(name string, flags ...string) {
	u.t.Helper()
	u.must(append([]string{"create", "shell", ".", "--name", name}, flags...)...)
}

func (u *user) sh(sandbox, script string) string {
	u.t.Helper()
	return u.must("exec", sandbox, "sh", "-ec", script)
}

func (u *user) setSecret(service, value string, flags ...string) {
	u.t.Helper()
	if done := u.pipe(value+"\n", append([]string{"secret", "set", service}, flags...)...); done.code != 0 {
		u.t.Fatal(done)
	}
}

// mixin writes a kit, with files given as path and content, and returns its folder.
func (u *user) mixin(name, body string, files ...string) string {
	u.t.Helper()
	return u.kit(name, "schemaVersion: \"2\"\nkind: mixin\nname: "+name+"\n"+body, files...)
}

func (u *user) kit(name, spec string, files ...string) string {
	u.t.Helper()
	folder := filepath.Join(u.root, "kits", name)
	writeFile(u.t, filepath.Join(folder, "spec.yaml"), spec)
	for pair := range slices.Chunk(files, 2) {
		writeFile(u.t, filepath.Join(folder, pair[0]), pair[1])
	}
	return folder
}

type listed struct{ Name, ID, Agent, Status string }

func (u *user) sandboxes() []listed {
	u.t.Helper()
	return decode[[]listed](u.t, u.must("ls", "--json"))
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in: %s", err, text)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("no %q in:\n%s", word, text)
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// writeFile makes a script executable.
func writeFile(t *testing.T, path, content string) {
	t.Helper()
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), mode))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
