package manifest_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/manifest"
)

func shell(t *testing.T, folder, script string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = folder
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

// deliver returns where the entry was unpacked.
func deliver(ctx context.Context, t *testing.T, entry envfile.Entry, pin string) (path, commit string, err error) {
	t.Helper()
	temp, archive := t.TempDir(), new(bytes.Buffer)
	commit, err = manifest.Pack(ctx, entry, manifest.Options{TempFolder: temp, Commit: pin}, archive)
	if left, _ := os.ReadDir(temp); len(left) > 0 || bytes.Contains(archive.Bytes(), []byte(temp)) {
		t.Errorf("the temporary folder is named in the archive, or still holds %v", left)
	}
	path = filepath.Join(t.TempDir(), "entry")
	if _, refusal := filecopy.Unpack(archive, filecopy.Destination{Path: path, Open: os.OpenRoot}); (refusal == nil) != (err == nil) {
		t.Fatalf("packing gave %v, and unpacking %v", err, refusal)
	}
	return path, commit, err
}

func mustDeliver(t *testing.T, entry envfile.Entry, pin string) (path, commit string) {
	t.Helper()
	path, commit, err := deliver(t.Context(), t, entry, pin)
	if err != nil {
		t.Fatal(err)
	}
	return path, commit
}

func mustRefuse(t *testing.T, entry envfile.Entry, pin, want string) {
	t.Helper()
	if _, _, err := deliver(t.Context(), t, entry, pin); err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
		t.Errorf("%+v: want %q with a next step, got %v", entry, want, err)
	}
}

func TestInline(t *testing.T) {
	for mode, entry := range map[fs.FileMode]envfile.Entry{
		0o600:              {Kind: envfile.KindFile, Content: "text\n", Mode: 0o600},
		0o644:              {Kind: envfile.KindFile},
		fs.ModeDir | 0o775: {Kind: envfile.KindFolder, Mode: 0o775},
	} {
		path, _ := mustDeliver(t, entry, "")
		content, _ := os.ReadFile(path)
		if info, err := os.Stat(path); err != nil || info.Mode() != mode || string(content) != entry.Content {
			t.Errorf("%+v: got %v, %q, %v", entry, info, content, err)
		}
	}
}

func TestLocal(t *testing.T) {
	host := t.TempDir()
	shell(t, host, `mkdir -p data/sub data/private bad; echo outside > outside; ln -s data link; echo '[' > bad/.sbxignore; cd data
printf '*.key\n!public.key\nprivate/\n' > .sbxignore; touch a sub/b.key sub/public.key private/c; ln -s ../outside out`)
	local := func(name string) envfile.Entry {
		return envfile.Entry{Path: ".", Kind: envfile.KindLocal, Local: filepath.Join(host, name)}
	}
	path, _ := mustDeliver(t, local("data"), "")
	if got := shell(t, path, "find . | LC_ALL=C sort; readlink out"); got != ". ./.sbxignore ./a ./out ./sub ./sub/public.key ../outside" {
		t.Errorf("the copy holds %s", got)
	}
	file := local("outside")
	mustRefuse(t, file, "", "is not a folder")
	file.Path = "copy"
	if path, _ = mustDeliver(t, file, ""); shell(t, filepath.Dir(path), "cat entry") != "outside" {
		t.Error("the file was not copied")
	}
	mustRefuse(t, local("missing"), "", "does not exist")
	mustRefuse(t, local("link"), "", "symbolic link")
	mustRefuse(t, local("bad"), "", "is not a pattern")
}

// newHost makes a home that holds the repository app, and makes it the user's.
func newHost(t *testing.T) string {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	home := t.TempDir()
	for name, value := range map[string]string{
		"HOME": home, "XDG_CONFIG_HOME": home, "GIT_CONFIG_GLOBAL": home + "/.gitconfig", "GIT_CONFIG_NOSYSTEM": "1", "no_proxy": "127.0.0.1",
	} {
		t.Setenv(name, value)
	}
	shell(t, home, `git config --global user.name Author; git config --global user.email author@example.test
git init -q -b main app; cd app
echo '* filter=mark' > .gitattributes; echo one > file; git add .; git commit -qm one; git tag -am v1 v1
git checkout -qb topic/x; echo topic > file; git commit -qam topic
git checkout -q --detach; echo loose > file; git commit -qam loose; git update-ref refs/pull/1/head HEAD
git checkout -q main; echo two > file; git commit -qam two`)
	return home
}

func repository(address, ref string) envfile.Entry {
	return envfile.Entry{Path: "app", Kind: envfile.KindGit, Git: address, Ref: ref}
}

func TestRefsAndPins(t *testing.T) {
	app := filepath.Join(newHost(t), "app")
	first, loose := shell(t, app, "git rev-parse v1^{commit}"), shell(t, app, "git rev-parse refs/pull/1/head")
	for _, c := range []struct{ address, ref, pin, want string }{
		{app, "", "", "two 2 ## main...origin/main main"},
		{"file://" + app, "topic/x", "", "topic 2 ## topic/x...origin/topic/x topic/x"},
		{app, "v1", "", "one 1 ## HEAD (no branch)"},
		{app, strings.ToUpper(loose), "", "loose 3 ## HEAD (no branch)"},
		{app, "main", first, "one 1 ## main...origin/main [behind 1] main"},
		{app, "refs/tags/v1", loose, "loose 3 ## HEAD (no branch)"},
	} {
		path, commit := mustDeliver(t, repository(c.address, c.ref), c.pin)
		got := shell(t, path, `git fsck --no-dangling --no-progress; git rev-parse HEAD; git remote get-url origin
cat file; git rev-list --count HEAD; git status -sb; git for-each-ref --format='%(refname:short)' refs/heads`)
		if want := commit + " " + c.address + " " + c.want; got != want {
			t.Errorf("ref %q, pin %q:\n got %s\nwant %s", c.ref, c.pin, got, want)
		}
	}
	shell(t, app, "git init -q ../empty; mkdir ../plain")
	gone := strings.Repeat("1", 40)
	mustRefuse(t, repository(app+"-missing", ""), "", "no such repository")
	mustRefuse(t, repository("file://"+app+"/../plain", ""), "", "no such repository")
	mustRefuse(t, repository(app+"/../empty", ""), "", "is empty")
	mustRefuse(t, repository(app, "v2"), "", `no branch or tag "v2"`)
	mustRefuse(t, repository(app, gone), "", "has no commit")
	mustRefuse(t, repository(app, "main"), gone, "pinned commit")
	mustRefuse(t, repository("ext::true", ""), "", "remote helper")
}

func TestCloneRunsNothingAndHoldsNothingOfTheHost(t *testing.T) {
	home := newHost(t)
	shell(t, home, `printf '#!/bin/sh\ntouch %s/ran\ncat\n' "$PWD" > mark; chmod +x mark
mkdir -p template/hooks; cp mark template/hooks/post-checkout; cp mark template/hooks/reference-transaction
git clone -q --shared app shared; cd shared
printf '[submodule "s"]\npath = s\nurl = ../app\n' > .gitmodules; git add .gitmodules
git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),s"; git commit -qm submodule
git config uploadpack.packObjectsHook "$HOME/mark"; git config core.fsmonitor "$HOME/mark"
git config --global user.name HostUser; git config --global submodule.recurse true; git config --global core.autocrlf true
git config --global init.templateDir "$HOME/template"; git config --global core.hooksPath "$HOME/template/hooks"
git config --global filter.mark.smudge "$HOME/mark"; git config --global clone.defaultRemoteName mine
git config --global "url.$HOME/.insteadOf" https://example.test/`)
	path, _ := mustDeliver(t, repository("https://example.test/shared", ""), "")
	got := shell(t, path, `ls -A s; wc -c < file; grep -rl -e HostUser -e "$HOME" . || true; git config --local remote.origin.url
for name in "$HOME/ran" .git/hooks .git/logs .git/objects/info/alternates; do test ! -e "$name" || echo "$name"; done`)
	if got != "4 https://example.test/shared" {
		t.Errorf("got %s", got)
	}
}

func TestCloneOverHTTP(t *testing.T) {
	home := newHost(t)
	git, _ := exec.LookPath("git")
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + home, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case strings.HasPrefix(r.URL.Path, "/stalls/"):
			cancel()
			<-r.Context().Done()
		case password != "right-password":
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			backend.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	app := repository(server.URL+"/app", "")
	mustRefuse(t, app, "", "refused the login")
	shell(t, home, `git config --global credential.helper '!f() { echo username=me; echo password=$PASSWORD; }; f'`)
	t.Setenv("PASSWORD", "wrong-password")
	mustRefuse(t, app, "", "refused the login")
	t.Setenv("PASSWORD", "right-password")
	mustRefuse(t, repository(server.URL+"/missing", ""), "", "no such repository")
	path, _ := mustDeliver(t, app, "")
	if got := shell(t, path, "cat file; grep -rl password . || true"); got != "two" {
		t.Errorf("got %s", got)
	}
	if _, _, err := deliver(ctx, t, repository(server.URL+"/stalls", ""), ""); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled clone gave %v", err)
	}
}

func TestCloneOverSSH(t *testing.T) {
	home := newHost(t)
	// A stand-in that runs the remote command here.
	shell(t, home, `printf '#!/bin/sh\ncd; [ "$1" = git@known.test ] && exec sh -c "$2"\necho "$1: Permission denied (publickey)." >&2; exit 255\n' > ssh; chmod +x ssh`)
	t.Setenv("GIT_SSH_COMMAND", home+"/ssh")
	t.Setenv("GIT_SSH_VARIANT", "simple")
	mustDeliver(t, repository("git@known.test:app", "v1"), "")
	mustRefuse(t, repository("ssh://git@other.test/app", ""), "", "refused the login")
}
