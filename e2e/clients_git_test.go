package e2e

import (
	"crypto/rand"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// cloneAndPush pushes to a new branch $2 of the repository $1, and prints the
// subject of the commit that it found there. The push is large enough for git
// to send it in chunks.
const cloneAndPush = `git clone -q "$1" .
git log -1 --format=%s
head -c 2M /dev/urandom >noise
git add noise
git -c user.name=t -c user.email=t@example.test commit -qm pushed
git push -q origin "HEAD:refs/heads/$2"`

// newRepository makes a repository whose one commit, "hello", holds that many bytes.
func newRepository(t *testing.T, folder string, size int64) {
	onHost(t, "git", "init", "-q", folder)
	for name, value := range map[string]string{
		"user.name": "t", "user.email": "t@example.test", "commit.gpgsign": "false", "core.compression": "0", "http.receivepack": "true",
	} {
		onHost(t, "git", "-C", folder, "config", name, value)
	}
	writeNoise(t, filepath.Join(folder, "content"), size)
	onHost(t, "git", "-C", folder, "add", "content")
	onHost(t, "git", "-C", folder, "commit", "-qm", "hello")
}

func gitOverHTTP(t *testing.T, repositories string) http.HandlerFunc {
	git, err := exec.LookPath("git")
	check(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + repositories, "GIT_HTTP_EXPORT_ALL=1"}}
	return func(w http.ResponseWriter, r *http.Request) {
		r.TransferEncoding = nil // CGI has no chunks, but git reads to the end of its input
		backend.ServeHTTP(w, r)
	}
}

func (w workshop) expectPush(how route, url, repository string) {
	w.t.Helper()
	branch := rand.Text()
	w.expect(w.t, "hello", how, cloneAndPush, url, branch)
	equal(w.t, "the commit pushed to "+url, onHost(w.t, "git", "-C", repository, "log", "-1", "--format=%s", "--ignore-missing", branch), "pushed")
}

func gitAndAPIShareOneSecret(t *testing.T, w workshop) {
	const large = 20 << 20
	repositories, token := t.TempDir(), "ghp_"+rand.Text()
	repository := filepath.Join(repositories, "repo")
	newRepository(t, repository, 1)
	newRepository(t, filepath.Join(repositories, "large"), large)
	git := gitOverHTTP(t, repositories)
	github := w.net.https(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch host := r.TLS.ServerName; {
		case host == "api.github.com" && r.Header.Get("Authorization") == "Bearer "+token:
			hello(w, r)
		case host == "github.com" && password == token, host == tunnelledHost && password == "":
			git(w, r)
		default:
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		}
	}, "github.com", "api.github.com", tunnelledHost)
	w.setSecret("github", token)
	w.must("policy", "allow", "network", "github.com,api.github.com")

	placeholder := w.sh("box", `echo "$GH_TOKEN"`)
	if placeholder == "" || placeholder == token {
		t.Fatalf("GH_TOKEN is %q", placeholder)
	}
	for _, how := range routes {
		for _, host := range []string{"github.com", "someone:" + placeholder + "@github.com", tunnelledHost} {
			w.expectPush(how, github.url(host)+"/repo", repository)
		}
		for _, scheme := range []string{"Bearer", "token"} {
			w.expect(t, "hello", how, `curl -fsS -H "Authorization: $2 $GH_TOKEN" "$1/user"`, github.url("api.github.com"), scheme)
		}
		w.expect(t, "hello", how, `curl -fsS -u "someone:$GH_TOKEN" "$1/repo/info/refs" >refs && echo hello`, github.url("github.com"))
	}
	w.expect(t, strconv.Itoa(large), byVariables, `git clone -q --bare "$1/large" . && git cat-file -s HEAD:content`, github.url("github.com"))
}
