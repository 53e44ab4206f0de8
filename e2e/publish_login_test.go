package e2e

import (
	"context"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/internal/signature/sigstoretest"
)

func basicLogin(username, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
}

func memoryRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

func (u *user) storeLogin(password string, command ...string) {
	u.t.Helper()
	if done := u.pipe(password+"\n", append(command, "--password-stdin")...); done.code != 0 {
		u.t.Fatal(done)
	}
}

func TestDockerHubLoginsAreTriedInOrder(t *testing.T) {
	u, kits := newAuthor(t), memoryRegistry()
	hub := u.internet().https(func(w http.ResponseWriter, r *http.Request) {
		if _, _, ok := r.BasicAuth(); !ok {
			w.Header().Set("WWW-Authenticate", `Basic realm="hub"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		kits.ServeHTTP(w, r)
	}, "registry-1.docker.io")
	if hub.port != "443" {
		t.Skip("only root can stand in for Docker Hub, on port 443")
	}
	push := []string{"kit", "push", u.mixin("tools", ""), "team/tools:1"}
	pushesAs := func(username, password string) {
		t.Helper()
		contains(t, u.must(push...), "docker.io/team/tools@sha256:")
		equal(t, "the login", hub.lastHeader("Authorization"), "Basic "+basicLogin(username, password))
	}
	u.refused(push, "sbx login")
	writeFile(t, filepath.Join(u.home, ".docker/config.json"), `{"auths": {"https://index.docker.io/v1/": {"auth": "`+basicLogin("docker", "third")+`"}}}`)
	pushesAs("docker", "third")
	u.refused([]string{"login"}, "--username")
	u.storeLogin("first", "login", "--username", "session")
	u.storeLogin("second", "secret", "set", "--registry", "docker.io", "--username", "secret")
	pushesAs("session", "first")
	u.refused([]string{"logout"}, "-f")
	u.must("logout", "--yes")
	pushesAs("secret", "second")
	equal(t, "a second logout", u.must("logout"), "Not logged in")
}

func TestImagesAndKitsUseTheSameLogins(t *testing.T) {
	u, private, docker := newAuthor(t), kittest.Distribution(t), openEngine(t)
	reference := private.Host + "/team/image:1"
	tag, err := name.NewTag(reference)
	check(t, err)
	content, err := random.Image(64, 1)
	check(t, err)
	check(t, remote.Write(tag, content, remote.WithAuth(&authn.Basic{Username: kittest.Username, Password: kittest.Password})))
	folder := u.mixin("tools", "")
	// Random bytes make no sandbox, so it is the engine that says whether they came.
	wantAccess := func(u *user, want bool) {
		t.Helper()
		created := u.run("create", "shell", "--template", reference)
		_, err := docker.ImageRemove(context.Background(), reference, image.RemoveOptions{PruneChildren: true})
		if pushed := u.run("kit", "push", folder, private.Host+"/team/tools:1"); (err == nil) != want || (pushed.code == 0) != want {
			t.Errorf("want access %t:\n%s\n%s", want, created, pushed)
		}
		if !want {
			contains(t, created.stderr, "sbx secret set --registry")
		}
	}
	wantAccess(u, false)

	// The daemon is running by now, and has neither this PATH nor this DOCKER_CONFIG.
	tools := filepath.Join(u.root, "tools")
	writeFile(t, filepath.Join(tools, "config.json"), `{"credsStore": "test"}`)
	writeFile(t, filepath.Join(tools, "docker-credential-test"), "#!/bin/sh\necho '{\"Username\": \""+kittest.Username+"\", \"Secret\": \""+kittest.Password+"\"}'\n")
	withHelper := u.with("DOCKER_CONFIG="+tools, "PATH="+tools+":"+os.Getenv("PATH"))
	wantAccess(withHelper, true)

	set := []string{"secret", "set", "--registry", private.Host, "--username", kittest.Username}
	u.storeLogin("outranks-the-helper", set...)
	wantAccess(withHelper, false)
	u.storeLogin(kittest.Password, set...)
	wantAccess(u, true)
}

// Only the proxy knows these names, which Go's resolver refuses without asking anyone.
func TestPublishingGoesThroughTheCompanyProxy(t *testing.T) {
	const kits, fulcio, rekor = "kits.acme.onion", "fulcio.acme.onion", "rekor.acme.onion"
	u, sigstore, stored := newAuthor(t).with("GODEBUG=netdns=go"), sigstoretest.Start(t), memoryRegistry()
	outside := u.internet()
	origin := outside.https(func(w http.ResponseWriter, r *http.Request) {
		if behind, err := url.Parse(map[string]string{fulcio: sigstore.Service.FulcioURL, rekor: sigstore.Service.RekorURL}[r.Host]); err == nil && behind.Host != "" {
			httputil.NewSingleHostReverseProxy(behind).ServeHTTP(w, r)
		} else {
			stored.ServeHTTP(w, r)
		}
	}, kits, fulcio, rekor)
	u.must("settings", "unset", "network.hosts")
	var tunnels sync.Map
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+basicLogin("alex", "proxy-password") {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnels.Store(strings.TrimSuffix(r.Host, ":443"), true)
		server, err := net.Dial("tcp", net.JoinHostPort(outside.hosts[kits], origin.port))
		if err != nil {
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}))
	defer proxy.Close()
	root, address := filepath.Join(u.root, "trusted_root.json"), strings.Replace(proxy.URL, "//", "//alex:proxy-password@", 1)
	writeFile(t, root, string(sigstore.Service.TrustedRoot))
	for key, value := range map[string]string{"fulcioURL": "https://" + fulcio, "rekorURL": "https://" + rekor, "trustedRoot": root} {
		u.must("settings", "set", "sigstore."+key, value)
	}

	reference := kits + "/team/tools:1"
	u.with("HTTPS_PROXY="+address, "SIGSTORE_ID_TOKEN="+sigstore.Token("alex@example.test")).must("kit", "push", u.mixin("tools", ""), reference, "--sign")
	for _, host := range []string{kits, fulcio, rekor} {
		_, seen := tunnels.Load(host)
		equal(t, "a tunnel to "+host, seen, true)
	}
	u.must("settings", "set", "proxy", address)
	u.must("kit", "verify", reference, "--certificate-identity", "alex@example.test", "--certificate-oidc-issuer", sigstore.Service.OIDCIssuer)
}
