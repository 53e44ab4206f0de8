package kittest

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"golang.org/x/crypto/bcrypt"
)

// Registry is an OCI registry.
type Registry struct {
	// Host is 127.0.0.1:PORT.
	Host string
	// TLS is zero unless the registry speaks HTTPS.
	TLS
}

// Distribution starts Debian's docker-registry, over plain HTTP. It wants
// [Username] and [Password], and has no referrers API.
func Distribution(t testing.TB) Registry {
	t.Helper()
	program, dir := Program(t, "docker-registry"), socketDir(t)
	hash, err := bcrypt.GenerateFromPassword([]byte(Password), bcrypt.MinCost)
	check(t, err)
	writeFile(t, dir+"/htpasswd", fmt.Sprintf("%s:%s\n", Username, hash), 0o600)
	writeFile(t, dir+"/config.yml", fmt.Sprintf(`version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: "%[1]s/data"}}
http: {net: unix, addr: "%[1]s/socket", secret: test, relativeurls: true}
auth: {htpasswd: {realm: test, path: "%[1]s/htpasswd"}}
`, dir), 0o600)
	start(t, dir+"/socket", exec.Command(program, "serve", dir+"/config.yml"))
	// The port is ours from the start, so no other process can take it.
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", r.In.Host },
		ErrorLog: quiet(),
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", dir+"/socket")
		}},
	})
	t.Cleanup(server.Close)
	return Registry{Host: server.Listener.Addr().String()}
}

// Referrers starts a registry with the referrers API and no login, over plain
// HTTP. Each of wrap goes around it, to watch or spoil its answers.
func Referrers(t testing.TB, wrap ...func(http.Handler) http.Handler) Registry {
	server := httptest.NewServer(referrersHandler(wrap))
	t.Cleanup(server.Close)
	return Registry{Host: server.Listener.Addr().String()}
}

// ReferrersTLS is [Referrers] over HTTPS.
func ReferrersTLS(t testing.TB, wrap ...func(http.Handler) http.Handler) Registry {
	host, trust := serveTLS(t, referrersHandler(wrap))
	return Registry{Host: host, TLS: trust}
}

func referrersHandler(wrap []func(http.Handler) http.Handler) http.Handler {
	handler := registry.New(registry.WithReferrersSupport(true), registry.Logger(quiet()))
	for _, around := range wrap {
		handler = around(handler)
	}
	return handler
}

// DockerConfig returns a folder for DOCKER_CONFIG that holds the registry's login.
func (r Registry) DockerConfig(t testing.TB) string {
	dir := t.TempDir()
	login := base64.StdEncoding.EncodeToString([]byte(Username + ":" + Password))
	writeFile(t, filepath.Join(dir, "config.json"), fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.Host, login), 0o600)
	return dir
}

func quiet() *log.Logger { return log.New(io.Discard, "", 0) }
