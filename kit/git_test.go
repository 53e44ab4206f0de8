package kit_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/kit"
)

func TestGitTransports(t *testing.T) {
	for name, serve := range map[string]func(kittest.Repository) kittest.GitServer{
		"https": func(r kittest.Repository) kittest.GitServer { return r.ServeHTTPS() },
		"ssh":   func(r kittest.Repository) kittest.GitServer { return r.ServeSSH().GitServer },
		"file": func(r kittest.Repository) kittest.GitServer {
			return kittest.GitServer{Reference: "git+file://" + r.Dir}
		},
	} {
		t.Run(name, func(t *testing.T) {
			repository := kittest.NewRepository(t)
			server := serve(repository)
			server.Setenv(t)
			remote := kit.Remote{CacheDir: t.TempDir(), Transport: server.Transport}
			uncached, offline := kit.Remote{Transport: server.Transport}, kit.Remote{CacheDir: remote.CacheDir, Offline: true}
			at := func(ref string) string { return server.Reference + "#ref=" + ref + "&dir=agent" }
			wantRefusal(t, at("main"), remote, "the repository is empty")

			buried := repository.Commit(teamKits())
			first := load(t, repository.Dir+"/agent")
			tagged := repository.Commit(map[string]string{"agent/kit.sig.bundle": "bundle"})
			repository.Git("tag", "--annotate", "--message=One", "v1+a")
			head := repository.Commit(map[string]string{"lint/files/home/lint": "changed"})

			source := loadWith(t, at("v1+a"), remote)
			wantSameKit(t, first, source)
			if source.Origin.Pinned != at(tagged) || !strings.HasSuffix(source.Parent.Origin.Pinned, tagged+"&dir=base") ||
				!bytes.Equal(payloadOf(t, source), payloadOf(t, first)) || fmt.Sprintf("%s", source.Signatures) != "[bundle]" {
				t.Errorf("origins %v and %v, signatures %s", source.Origin, source.Parent.Origin, source.Signatures)
			}
			wantSameKit(t, first, loadWith(t, at(buried), uncached))
			wantSameKit(t, load(t, repository.Dir+"/agent"), loadWith(t, server.Reference+"#dir=agent", uncached))
			if now, err := kit.ResolveReference(t.Context(), at("main"), remote); err != nil || now != at(head) {
				t.Errorf("resolved %s, %v", now, err)
			}
			for reference, want := range map[string]string{
				at("absent"): "no branch or tag", at(strings.Repeat("1", 40)): "has no commit", at("main") + "x": "not in the repository",
				server.Reference: "with dir=", server.Reference + "x": "check the",
			} {
				if err := refusalOf(t, reference, uncached, want); !errors.Is(err, kit.ErrNotFound) {
					t.Errorf("not ErrNotFound: %v", err)
				}
			}
			repository.Git("config", "uploadpack.allowAnySHA1InWant", "true")
			wantSameKit(t, first, loadWith(t, at(buried), uncached))
			wantRefusal(t, at(strings.Repeat("1", 40)), uncached, "has no commit")
			if name == "file" {
				return
			}
			wantSameKit(t, first, loadWith(t, at(tagged), offline))
			wantRefusal(t, at("v1+a"), offline, "may have moved", at(tagged))
			damageCache(t, remote.CacheDir)
			wantRefusal(t, at(tagged), offline, "no whole copy")
			wantSameKit(t, first, loadWith(t, at(tagged), remote))
		})
	}
}

func TestGitOverHTTPSLoginsAndRetries(t *testing.T) {
	repository := kittest.NewRepository(t)
	repository.Commit(map[string]string{"spec.yaml": mixinSpec})
	var posts atomic.Int32
	server := repository.ServeHTTPS(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && posts.Add(1) == 1 {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	remote := kit.Remote{Transport: server.Transport}
	withLogin := func(password string) string {
		return strings.Replace(server.Reference, "://", "://"+kittest.Username+":"+password+"@", 1)
	}
	wantRefusal(t, server.Reference, kit.Remote{}, "certificate")
	wantRefusal(t, server.Reference, remote, "git credential helper")
	if err := refusalOf(t, withLogin("hunter2"), remote, "wants a login"); strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
	dir := folderOf(t, map[string]string{"spec.yaml": agentHeading + "name: a\nextends: shell\nargs: {m: {required: true}}\nmixins: ['${{ kit.args.m }}']"})
	args := map[string]string{"m": withLogin(kittest.Password)}
	source, err := kit.Load(t.Context(), dir, kit.LoadOptions{Remote: remote, Args: args})
	must(t, err)
	_, err = kit.Open(source, kit.OpenOptions{Args: args})
	must(t, err)
	if text, _ := json.Marshal(source); bytes.Contains(text, []byte(kittest.Password)) || posts.Load() != 2 {
		t.Errorf("%d downloads gave %s", posts.Load(), text)
	}
}

func TestGitOverSSHUsesTheUsersFiles(t *testing.T) {
	repository := kittest.NewRepository(t)
	repository.Commit(map[string]string{"spec.yaml": mixinSpec})
	server := repository.ServeSSH()
	server.Setenv(t)
	t.Setenv("SSH_AUTH_SOCK", "")
	wantRefusal(t, server.Reference, kit.Remote{}, "ssh-add")
	write(t, server.Home, ".ssh/config", fmt.Sprintf("Host *\nHostName 127.0.0.1\nPort %s\nUser %s\nIdentityFile %s\n", server.Port, server.User, server.KeyFile))
	alias := "git+ssh://localhost" + repository.Dir
	loadWith(t, alias, kit.Remote{})
	write(t, server.Home, ".ssh/known_hosts", "")
	wantRefusal(t, alias, kit.Remote{}, "the host's key is unknown")
}

func TestGitLinksSubmodulesAndEscapes(t *testing.T) {
	repository := kittest.NewRepository(t)
	naming := func(reference string) string {
		return agentHeading + "name: a\nextends: shell\nmixins: ['" + reference + "']"
	}
	files := map[string]string{
		"good/scripts/run": "#!/bin/sh\n", "up/spec.yaml": naming("../../kits.git/good"), "absolute/spec.yaml": naming(repository.Dir + "/good"),
		"local/spec.yaml": naming("git+file://" + repository.Dir + "#dir=good"), "linked/spec.yaml": naming("./m"),
		"cycle/spec.yaml": agentHeading + "name: a\nextends: ../again",
	}
	links := map[string]string{
		"good/files/home/bin": "../../scripts", "out/files/home/x": "../../../good/spec.yaml", "rooted/files/home/x": repository.Dir,
		"loop/files/home/x": "..", "linked/m": "../..", "again": "cycle",
	}
	for _, name := range []string{"good", "out", "rooted", "loop", "module"} {
		files[name+"/spec.yaml"] = mixinSpec
		must(t, os.MkdirAll(repository.Dir+"/"+name+"/files/home", 0o755))
	}
	kittest.WriteFiles(t, repository.Dir, files)
	for name, target := range links {
		must(t, os.Symlink(target, repository.Dir+"/"+name))
	}
	repository.Git("update-index", "--add", "--cacheinfo", "160000,"+repository.Commit(nil)+",module/files/home/sub")
	repository.Git("commit", "--message=Submodule")

	at := "git+file://" + repository.Dir + "#dir="
	wantSameKit(t, load(t, repository.Dir+"/good"), load(t, at+"good"))
	for dir, want := range map[string]string{
		"out": "inside the kit", "rooted": "must be relative", "loop": "leads back", "module": "git submodule", "module/files/home/sub": "git submodule",
		"up": "no path of this machine", "absolute": "no path of this machine", "local": "no path of this machine", "linked": "no path of this machine",
		"cycle": "form a cycle",
	} {
		wantRefusal(t, at+dir, kit.Remote{}, want)
	}
}
