package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/internal/enginetest"
)

func owner(t *testing.T, path string) string {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
}

func TestNewFilesBelongToTheHostUser(t *testing.T) {
	t.Parallel()
	for _, uid := range []int{0, 1000, 1234} {
		t.Run(fmt.Sprint("uid ", uid), func(t *testing.T) {
			t.Parallel()
			needTemplate(t, "shell")
			u := newBareUser(t, uid)
			want := owner(t, u.work)
			check(t, os.Chmod(u.work, 0o700))
			kit := u.mixin("files", `
volumes: [{path: /home/agent/.cache/tool}]
setup: {install: [{command: 'touch "$WORKSPACE_DIR/installed"', user: "1000"}]}`, "files/workspace/from/kit", "text", "files/home/note", "text")
			u.create("box", "--kit", kit)
			const script = "pwd; mkdir -p dir; echo text >> dir/new; git init -q; git status -s >/dev/null; touch ~/note ~/.cache/x ~/.cache/tool/x; sudo -n id -u"
			equal(t, "inside", u.sh("box", script), u.work+"\n0")
			u.must("stop", "box")
			equal(t, "after a restart", u.sh("box", script), u.work+"\n0")
			equal(t, "the user", u.sh("box", "id -un"), "agent")
			box := u.sandboxes()[0]
			u.must("rm", "-f", "box")
			for _, name := range []string{".", "dir", "dir/new", "installed", "from", "from/kit"} {
				equal(t, "owner of "+name, owner(t, filepath.Join(u.work, name)), want)
			}
			u.nothingLeft(box.ID)
		})
	}
}

func TestWorkspaceIsMountedByItsRealPath(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		odd, docs, link := filepath.Join(u.home, ".odd, name=é"), filepath.Join(u.home, "docs"), filepath.Join(u.home, "link")
		writeFile(t, filepath.Join(odd, "file"), "from the host")
		writeFile(t, filepath.Join(docs, "guide"), "read me")
		check(t, os.Symlink(odd, link))
		equal(t, "inside", u.must("run", "shell", link, docs+":ro", "--", "-c",
			"pwd; cat file; echo; echo from the sandbox > reply; cat ../docs/guide; sudo touch ../docs/x 2>/dev/null || echo ' only'"),
			odd+"\nfrom the host\nread me only")
		equal(t, "outside", readFile(t, filepath.Join(odd, "reply")), "from the sandbox\n")
		equal(t, "its owner", owner(t, filepath.Join(odd, "reply")), owner(t, odd))
		name := u.sandboxes()[0].Name
		equal(t, "the guest is read-only", u.sh(name, "sudo chmod u+s /.sbx/bin/sbx-guest 2>/dev/null || echo yes"), "yes")

		u.must("stop", name)
		check(t, os.Rename(docs, docs+".moved"))
		check(t, os.Symlink(u.home, docs))
		u.refused([]string{"start", name}, docs, "link")
	})
}

func TestDangerousMountsAreRefused(t *testing.T) {
	u := newUser(t)
	u.must("ls")
	link := filepath.Join(u.work, "innocent")
	check(t, os.Symlink(u.home, link))
	socket := strings.TrimPrefix(enginetest.Host(t), "unix://")
	for path, reason := range map[string]string{
		"/":                   "the whole file system",
		u.home:                "your home directory",
		link:                  "your home directory",
		u.root:                "your home directory",
		u.state:               "sbx's state",
		filepath.Dir(u.state): "sbx's state",
		filepath.Dir(socket):  "socket",
	} {
		if !filepath.IsAbs(path) {
			continue // the engine is not on a socket
		}
		u.refused([]string{"create", "shell", path, "--name", "box"}, "refusing to mount", reason)
		u.refused([]string{"create", "shell", ".", path + ":/mnt/extra:ro", "--name", "box"}, "refusing to mount", reason)
	}
	equal(t, "sandboxes", len(u.sandboxes()), 0)
}

// elsewhere imitates an engine on another machine, on which every bind mount's
// source turns out to be the given folder.
func elsewhere(t *testing.T, folder string) string {
	target, err := url.Parse(strings.Replace(enginetest.TCP(t), "tcp://", "http://", 1))
	check(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	source := regexp.MustCompile(`"Type":"bind","Source":"[^"]*"`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			body, _ := io.ReadAll(r.Body)
			body = source.ReplaceAllLiteral(body, fmt.Appendf(nil, `"Type":"bind","Source":%q`, folder))
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return "tcp://" + server.Listener.Addr().String()
}

func TestEngineThatCannotSeeTheWorkspaceIsNoticed(t *testing.T) {
	other := t.TempDir()
	engines := []string{elsewhere(t, other), elsewhere(t, filepath.Join(other, "missing"))}
	u := newUser(t)
	writeFile(t, filepath.Join(u.work, "main.go"), "")
	for _, engine := range engines {
		u.with("DOCKER_HOST="+engine).refused([]string{"create", "shell", ".", "--name", "box", "--skills", "readwrite"},
			"cannot see", "share the folder", "without the shared skills")
	}
	equal(t, "sandboxes", len(u.sandboxes()), 0)
	equal(t, "the engine made the missing folder", exists(filepath.Join(other, "missing")), false)
}

func TestReplacedWorkspaceIsNoticed(t *testing.T) {
	u := newUser(t)
	project := filepath.Join(u.home, "project")
	writeFile(t, filepath.Join(project, "first"), "")
	u.must("create", "shell", project, "--name", "box")
	for name, replace := range map[string]func(){
		"moved":              func() { check(t, os.Rename(project, project+".old")) },
		"deleted":            func() { check(t, os.RemoveAll(project)) },
		"deleted, no daemon": func() { u.must("daemon", "stop"); check(t, os.RemoveAll(project)) },
	} {
		replace()
		writeFile(t, filepath.Join(project, name), "")
		contains(t, u.run("exec", "box", "ls").stderr, "was replaced", "sbx stop box")
		u.must("stop", "box")
		equal(t, "after a stop", u.sh("box", "ls"), name)
	}
}

func TestNestedWorkspaceNeedsItsMountPoint(t *testing.T) {
	u := newUser(t)
	docs := filepath.Join(u.home, "docs")
	writeFile(t, filepath.Join(docs, "guide"), "")
	create := []string{"create", "shell", ".", docs + ":" + u.work + "/docs:ro", "--name", "box"}
	u.refused(create, "create "+u.work+"/docs")
	check(t, os.Mkdir(filepath.Join(u.work, "docs"), 0o755))
	u.must(create...)
	equal(t, "inside", u.sh("box", "ls docs"), "guide")
}

func TestLinkedWorktreeSaysWhatElseToShare(t *testing.T) {
	u := newUser(t)
	linked, repository := filepath.Join(u.home, "linked"), filepath.Join(u.work, ".git")
	git := exec.Command("sh", "-ec", `git init -q; git -c user.name=t -c user.email=t@example.test commit -q --allow-empty -m first; git worktree add -q "$0"`, linked)
	git.Dir, git.Env = u.work, u.env
	check(t, git.Run())
	contains(t, u.run("run", "shell", linked, "--rm", "--", "-c", "true").stderr, "git will not work", repository)
	shared := u.run("run", "shell", linked, repository, "--rm", "--", "-c", "git log --format=%s")
	equal(t, "as advised", shared.stdout, "first\n")
	equal(t, "the notice is repeated", strings.Contains(shared.stderr, "git will not work"), false)
}
