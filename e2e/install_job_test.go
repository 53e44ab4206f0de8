package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/sbx/sbx/internal/home"
)

// doMainJob has the user's binary run Claude Code with a copy of the example
// kit, and then a program in an image with no libc.
func (u *user) doMainJob() {
	t := u.t
	t.Helper()
	teamConfig := filepath.Join(u.home, "team-config")
	check(t, os.CopyFS(teamConfig, os.DirFS("../examples/team-config")))
	n := u.internet()
	model, key, run := u.prepareClaude(n, teamConfig)
	equal(t, "claude's answer", u.must(append(run, "--yes", "--", "-p", "Write a greeting.")...), "The greeting is written.")
	equal(t, "claude's file", readFile(t, filepath.Join(u.work, "greeting.txt")), "hello from claude\n")
	equal(t, "the key at the API", model.lastHeader("X-Api-Key"), key)
	contains(t, u.sh("claude-my-projet", "echo $ANTHROPIC_API_KEY; team-check"), "proxy-managed", "team-check:")

	allowed, denied := n.https(hello, "allowed.example.test"), n.https(hello, "denied.example.test")
	u.must("policy", "allow", "network", "allowed.example.test:"+allowed.port)
	u.create("bare", "--template", u.imageWithoutLibc())
	u.must("exec", "bare", "/fetch", allowed.url("allowed.example.test"), "fetched.txt")
	equal(t, "the file fetched with no libc", readFile(t, filepath.Join(u.work, "fetched.txt")), "hello")
	u.refused([]string{"exec", "bare", "/fetch", denied.url("denied.example.test"), "denied.txt"}, "Forbidden")
	equal(t, "connections to the denied host", denied.connections.Load(), 0)
}

// compiledItsGuest tells a guest that sbx built on first use from an embedded one.
func (u *user) compiledItsGuest() bool {
	guests, err := os.ReadDir(filepath.Join(home.Home{Folder: u.state}.CacheFolder(), "guest"))
	check(u.t, err)
	return slices.ContainsFunc(guests, func(guest os.DirEntry) bool { return strings.HasPrefix(guest.Name(), "built-") })
}

var buildFetch = sync.OnceValues(func() ([]byte, error) {
	program := filepath.Join(shared, "fetch")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "./testdata/fetch")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux"), os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(program)
})

// imageWithoutLibc imports an image whose one file is the static program /fetch.
func (u *user) imageWithoutLibc() string {
	t := u.t
	t.Helper()
	program, err := buildFetch()
	check(t, err)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	check(t, writer.WriteHeader(&tar.Header{Name: "fetch", Mode: 0o755, Size: int64(len(program))}))
	_, err = writer.Write(program)
	check(t, err)
	check(t, writer.Close())

	e, reference := openEngine(t), "sbx-test/no-libc:"+strings.ToLower(rand.Text())
	answer, err := e.ImageImport(t.Context(), image.ImportSource{Source: &archive, SourceName: "-"}, reference, image.ImportOptions{})
	check(t, err)
	_, _ = io.Copy(io.Discard, answer)
	check(t, answer.Close())
	t.Cleanup(func() {
		u.run("rm", "--all", "--force") // the engine keeps an image that is in use
		_, err := e.ImageRemove(context.Background(), reference, image.RemoveOptions{})
		check(t, err)
	})
	return reference
}

func TestInstallStepInAnImageWithoutAShellSaysWhatIsMissing(t *testing.T) {
	u := newUser(t)
	contains(t, u.run("create", "claude", ".", "--yes", "--template", u.imageWithoutLibc()).stderr,
		"kit claude: setup.install[0]", "sh: command not found", "use a template that has that program")
	equal(t, "sandboxes left", len(u.sandboxes()), 0)
}
