package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/sbx/sbx/internal/enginetest"
)

// cautiousEngine stands before the real engine, and never lets a privileged
// container reach it. It refuses one, or passes it on unprivileged.
type cautiousEngine struct {
	refusing   atomic.Bool
	privileged atomic.Int32
}

func (c *cautiousEngine) listen(t *testing.T, socket string) {
	network, address, _ := strings.Cut(enginetest.Host(t), "://")
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		}},
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			var request container.CreateRequest
			if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
				t.Error(err)
				return
			}
			if request.HostConfig.Privileged {
				c.privileged.Add(1)
				if c.refusing.Load() {
					http.Error(w, "no privileged containers here", http.StatusForbidden)
					return
				}
			}
			request.HostConfig.Privileged = false
			body, _ := json.Marshal(request)
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		forward.ServeHTTP(w, r)
	})}
	listener, err := net.Listen("unix", socket)
	check(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

// standInEngine notes how it was started, and answers while it lives.
func standInEngine(t *testing.T, e engine) string {
	layer := &serviceLayer{t: t}
	for name, script := range map[string]string{
		"dockerd": `[ -z "$BROKEN" ] || { echo "cannot make the bridge"; exit 1; }
echo "$* $HTTPS_PROXY $SSL_CERT_FILE" >>/var/lib/docker/starts; touch /dev/engine; exec sleep infinity`,
		"docker": `test -e /dev/engine`,
		"runc":   `echo "runc $*"`,
	} {
		layer.add("/usr/local/bin/"+name, []byte("#!/bin/sh\n"+script+"\n"))
	}
	return layer.store(e, fmt.Sprintf("sbx-test/stand-in:%d-docker", os.Getpid()), container.Config{Cmd: []string{"sh"}})
}

func TestDockerInsideNeedsConsentAndIsStartedForTheProxy(t *testing.T) {
	t.Parallel()
	needTemplate(t, "shell")
	e, front, socket := openEngine(t), &cautiousEngine{}, filepath.Join(shared, "cautious.sock")
	front.listen(t, socket)
	u := newBareUser(t, os.Getuid()).with("DOCKER_HOST=unix://" + socket)
	image := standInEngine(t, e)
	u.serviceImageCleanUp(e, image)

	create := []string{"create", "shell", "--name", "box", "--template", image}
	u.refused(create, "PRIVILEGED MODE", "needs your consent", "--yes")
	u.refused([]string{"create", "shell", "--name", "box", "--docker"}, "needs your consent")
	equal(t, "privileged requests without consent", front.privileged.Load(), 0)
	create = append(create, "--yes")
	u.refused(slices.Concat(create, []string{"-e", "BROKEN=1"}), "Docker engine inside did not start", "cannot make the bridge")
	equal(t, "sandboxes", len(u.sandboxes()), 0)

	early := u.mixin("early", "setup: {install: [{command: docker version}]}")
	u.must(append(create, "--kit", early)...)
	equal(t, "privileged requests", front.privileged.Load(), 2)
	id := u.sandboxes()[0].ID
	u.must("stop", "box")
	u.must("start", "box")
	u.refused([]string{"recreate", "box", "--force"}, "needs your consent")
	u.must("recreate", "box", "--yes")
	start := "--group " + u.sh("box", "id -g") + " --dns 198.18.0.1 --add-runtime sbx=/usr/local/libexec/sbx-runc --default-runtime sbx " +
		"http://gateway.docker.internal:3128 /etc/ssl/certs/ca-certificates.crt\n"
	equal(t, "starts noted in the volume", u.sh("box", "cat /var/lib/docker/starts")+"\n", strings.Repeat(start, 3))
	contains(t, u.sh("box", "curl -s --proxy 198.18.0.1:3128 http://denied.test"), "sbx policy allow")

	ran := u.sh("box", `cd /tmp
echo '{"process": {"env": ["PIP_CERT=mine"], "rlimits": [{"hard": 18446744073709551615}]}, "mounts": [{"destination": "/dev"}]}' >config.json
echo '{"args": ["sh"]}' >process.json
/usr/local/libexec/sbx-runc --root /run/r create --bundle /tmp id
/usr/local/libexec/sbx-runc --root /run/r exec --process process.json id
cat config.json process.json`)
	contains(t, ran, "runc --root /run/r create --bundle /tmp id", `"env":["PIP_CERT=mine","SSL_CERT_FILE=/dev/sbx-ca-certificates.crt"`, "18446744073709551615",
		`{"destination":"/dev"},{"destination":"/dev/sbx-ca-certificates.crt","options":["bind","ro"],"source":"/etc/ssl/certs/ca-certificates.crt"`,
		`{"args":["sh"],"env":["SSL_CERT_FILE=`)
	equal(t, "settings of PIP_CERT, the container's own and the process's", strings.Count(ran, "PIP_CERT="), 2)
	u.must("rm", "--force", "box")
	u.nothingLeft(id)

	// A kit that only starts from such an image works without the privilege.
	front.refusing.Store(true)
	u.refused(create, "no privileged containers here", "--docker=false")
	agent := u.kit("agent", "schemaVersion: \"2\"\nkind: sandbox\nname: agent\nsandbox: {image: \""+image+"\", entrypoint: [sh]}\n")
	for name, story := range map[string][]string{
		"unasked": {"--no-progress", "no Docker engine is started inside"},
		"refused": {"--yes", "going on without a Docker engine inside"},
	} {
		made := u.run("create", agent, "--name", name, story[0])
		equal(t, name+": exit code", made.code, 0)
		contains(t, made.stderr, story[1])
		var bounding uint64
		_, err := fmt.Sscanf(u.sh(name, "test ! -e /dev/engine; grep CapBnd /proc/1/status"), "CapBnd: %x", &bounding)
		check(t, err)
		const netAdmin = 12
		equal(t, name+": NET_ADMIN", bounding&(1<<netAdmin), 0)
	}
}
