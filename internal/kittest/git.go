package kittest

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Repository is a git repository with a work tree, on the branch main.
type Repository struct {
	// Dir ends in /team/kits.git.
	Dir string
	t   testing.TB
}

// NewRepository makes an empty repository.
func NewRepository(t testing.TB) Repository {
	t.Helper()
	r := Repository{Dir: filepath.Join(t.TempDir(), "team", "kits.git"), t: t}
	check(t, os.MkdirAll(r.Dir, 0o755))
	r.Git("init", "--initial-branch=main")
	return r
}

// Git runs git in the repository, with none of the user's settings, and returns its output.
func (r Repository) Git(args ...string) string {
	r.t.Helper()
	command := exec.Command(Program(r.t, "git"), append([]string{"-c", "user.name=Tester", "-c", "user.email=tester@example.test"}, args...)...)
	command.Dir, command.Env = r.Dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	output, err := command.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %v: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// Commit writes files, commits the whole work tree, and returns the commit's
// ID. A file that starts with "#!" is executable.
func (r Repository) Commit(files map[string]string) string {
	r.t.Helper()
	WriteFiles(r.t, r.Dir, files)
	r.Git("add", "--all")
	r.Git("commit", "--allow-empty", "--message=Change")
	return r.Git("rev-parse", "HEAD")
}

// WriteFiles writes files below dir. One that starts with "#!" is executable.
func WriteFiles(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		writeFile(t, filepath.Join(dir, name), content, mode)
	}
}

// GitServer serves one repository.
type GitServer struct {
	// Reference is git+https://… or git+ssh://…, with no fragment.
	Reference string
	// Env holds the NAME=VALUE pairs that let a client log in.
	Env []string
	// TLS is zero for SSH.
	TLS
}

// Setenv applies Env to this process, until the test ends.
func (s GitServer) Setenv(t testing.TB) {
	for _, pair := range s.Env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// ServeHTTPS serves the repository with git http-backend. It wants [Username]
// and [Password], which Env offers through a credential helper. Each of wrap
// goes around the server.
func (r Repository) ServeHTTPS(wrap ...func(http.Handler) http.Handler) GitServer {
	backend := &cgi.Handler{Path: Program(r.t, "git"), Args: []string{"http-backend"}, Logger: quiet(), Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Dir(filepath.Dir(r.Dir)), "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1",
	}}
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if name, password, _ := request.BasicAuth(); name != Username || password != Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, request)
	})
	for _, around := range wrap {
		handler = around(handler)
	}
	host, trust := serveTLS(r.t, handler)
	dir := r.t.TempDir()
	writeFile(r.t, dir+"/logins", fmt.Sprintf("https://%s:%s@%s\n", Username, Password, host), 0o600)
	writeFile(r.t, dir+"/config", fmt.Sprintf("[credential]\nhelper = store --file '%s/logins'\n", dir), 0o600)
	return GitServer{Reference: "git+https://" + host + "/team/kits.git", TLS: trust, Env: []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + dir + "/config"}}
}
