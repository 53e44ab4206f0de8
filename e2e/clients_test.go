package e2e

import (
	"bytes"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// The proxy intercepts the first host, which has a credential, and tunnels to the second.
const interceptedHost, tunnelledHost = "api.acme.test", "tunnelled.test"

// route is how a client finds the way out, as the first lines of its script.
type route struct{ name, prelude string }

var (
	byVariables = route{"variables", ""}
	byCapture   = route{"captured", `
unset NODE_USE_ENV_PROXY $(env | grep -F =` + protocol.ProxyURL + ` | cut -d= -f1)
JAVA_TOOL_OPTIONS=$(echo "$JAVA_TOOL_OPTIONS" | sed -E 's/-Dhttps?\.proxy[^ ]*//g')
`}
	routes = []route{byVariables, byCapture}
)

// workshop is a user whose sandbox has every client, with the programs of
// testdata/clients in its workspace.
type workshop struct {
	*user
	net *internet
	key string
}

func newWorkshop(t *testing.T) workshop {
	t.Helper()
	u := newUser(t)
	w := workshop{u, u.internet(), newKey()}
	check(t, os.CopyFS(u.work, os.DirFS("testdata/clients")))
	u.setSecret("acme", w.key)
	u.must("policy", "allow", "network", tunnelledHost)
	return w
}

// in returns the same workshop for a subtest, whose servers end with it.
func (w workshop) in(t *testing.T) workshop {
	u, n := *w.user, *w.net
	u.t, n.u = t, &u
	return workshop{&u, &n, w.key}
}

// open creates the sandbox, and returns what sbx said.
func (w workshop) open(args ...string) string {
	w.t.Helper()
	created := w.run(append([]string{
		"create", "--name", "box", "--template", clientsImage(w.t), "--pull", "never", "--kit", w.mixin("acme", acmeKit), "--yes", "shell", ".",
	}, args...)...)
	if created.code != 0 {
		w.t.Fatal(created)
	}
	return created.stderr
}

// try runs a script in a new folder. Its arguments are $1 and so on, and one
// that hangs ends with status 124.
func (w workshop) try(how route, script string, args ...string) result {
	script = how.prelude + "cd $(mktemp -d)\n" + script
	return w.run(append([]string{"exec", "box", "timeout", "300", "sh", "-ec", script, "sh"}, args...)...)
}

func (w workshop) expect(t *testing.T, want string, how route, script string, args ...string) {
	t.Helper()
	if done := w.try(how, script, args...); done.code != 0 || strings.TrimSpace(done.stdout) != want {
		t.Errorf("%s: want %q from %s", how.name, want, done)
	}
}

// serve serves both hosts, but only to requests with exactly the credential
// that belongs there. A client's success therefore shows the injection too.
func (w workshop) serve(handler http.Handler) *site {
	return w.net.https(func(reply http.ResponseWriter, r *http.Request) {
		want := map[string]string{interceptedHost: "Bearer " + w.key}[r.TLS.ServerName]
		if r.Header.Get("Authorization") != want {
			http.Error(reply, "wrong credential", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(reply, r)
	}, interceptedHost, tunnelledHost)
}

// everyWay runs a script by each route against each host, whose URL is $1.
func (w workshop) everyWay(name string, server *site, script, want string) {
	for _, how := range routes {
		for _, host := range []string{interceptedHost, tunnelledHost} {
			w.t.Run(name+"/"+how.name+"/"+host, func(t *testing.T) { w.expect(t, want, how, script, server.url(host)) })
		}
	}
}

// onHost runs one of the host's programs, and returns its output.
func onHost(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.Command(program, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// packageClients print "hello" after they have fetched it from standInRegistries at $1.
var packageClients = map[string]string{
	"curl": `curl -fsS "$1/hello"`,
	"npm": `npm install --registry "$1/npm" --cache cache --no-audit --no-fund --no-update-notifier --fetch-retries 0 greeting >&2
node -p 'require("greeting")'`,
	"pip": `pip install --index-url "$1/simple" --target . --no-cache-dir --disable-pip-version-check --retries 0 greeting >&2
python3 -c 'import greeting'`,
	"Python with strict X.509": `python3 "$WORKSPACE_DIR/strict.py" "$1/hello"`,
	"apt under sudo":           `sh -e "$WORKSPACE_DIR/apt.sh" "$1/apt"`,
	"Go": `export GOPROXY="$1/go" GOSUMDB=off GOTOOLCHAIN=local GOMODCACHE="$PWD/modules"
"$GOROOT/bin/go" mod download example.test/greeting@v1.0.0
cat modules/example.test/greeting@v1.0.0/greeting`,
	"Java": `test -e /tmp/Get.class || java -XX:TieredStopAtLevel=1 -m jdk.compiler/com.sun.tools.javac.Main -d /tmp "$WORKSPACE_DIR/Get.java"
java -XX:TieredStopAtLevel=1 -cp /tmp Get "$1/hello"`,
}

// withGo returns the arguments that lend the host's Go to a sandbox.
func withGo(t *testing.T) []string {
	root, err := filepath.EvalSymlinks(onHost(t, "go", "env", "GOROOT"))
	check(t, err)
	return []string{root + ":ro", "--env", "GOROOT=" + root}
}

func TestClientsInstallPackages(t *testing.T) {
	w := newWorkshop(t)
	registries := standInRegistries(t)
	server, plain := w.serve(registries), w.net.http(registries.ServeHTTP, "plain.test")
	w.must("policy", "allow", "network", "plain.test")
	w.open(withGo(t)...)

	for name, script := range packageClients {
		w.everyWay(name, server, script, "hello")
	}
	w.everyWay("Node's fetch", server, `node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' "$1/hello"`, "hello")
	for _, how := range routes {
		w.expect(t, "hello", how, packageClients["apt under sudo"], "http://plain.test:"+plain.port)
	}
	// Java's successes mean something only if its own store would not have done.
	contains(t, w.try(byCapture, "unset JAVA_TOOL_OPTIONS\n"+packageClients["Java"], server.url(interceptedHost)).stderr, "PKIX path building failed")
}

func TestClientsSpeakTheirProtocols(t *testing.T) {
	w := newWorkshop(t)
	w.open()
	// They take turns, since each points the same names at its own servers.
	for _, part := range []struct {
		name string
		test func(*testing.T, workshop)
	}{
		{"sudo", sudoKeepsVariables},
		{"git", gitAndAPIShareOneSecret},
		{"pinned key", pinningWorksWhereTLSIsTunnelled},
		{"gRPC", grpcWorks},
		{"WebSocket", webSocketsWork},
		{"ssh", sshWorks},
		{"psql", psqlReachesItsAllowedPortAlone},
		{"DNS, UDP and ICMP", datagramsStayInside},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(t, w.in(t)) })
	}
}

func pinningWorksWhereTLSIsTunnelled(t *testing.T, w workshop) {
	server := w.serve(http.HandlerFunc(hello))
	key, err := x509.MarshalPKIXPublicKey(&w.net.key.PublicKey)
	check(t, err)
	writeFile(t, filepath.Join(w.work, "pinned.der"), string(key))
	const curl = `curl -fsS --pinnedpubkey "$WORKSPACE_DIR/pinned.der" "$1"`
	for _, how := range routes {
		w.expect(t, "hello", how, curl, server.url(tunnelledHost))
		contains(t, w.try(how, curl, server.url(interceptedHost)).stderr, "does not match pinned public key")
	}
}

func sudoKeepsVariables(t *testing.T, w workshop) {
	kept := strings.Split(w.sh("box", "sudo env"), "\n")
	checked := 0
	for entry := range strings.SplitSeq(w.sh("box", "env"), "\n") {
		name, value, _ := strings.Cut(entry, "=")
		if strings.Contains(value, protocol.GatewayHost) || value == protocol.CABundlePath || value == protocol.BrowserPath ||
			strings.HasPrefix(name, "UV_") || strings.HasPrefix(name, "CARGO_") || strings.HasPrefix(name, "NODE_") {
			if checked++; !slices.Contains(kept, entry) {
				t.Errorf("sudo drops %s", name)
			}
		}
	}
	if checked == 0 {
		t.Error("the sandbox has no proxy variables")
	}
}

func TestClientsWorkByTheVariablesWhereCaptureFails(t *testing.T) {
	engine := engineWithoutNetAdmin(t) // first, so that it outlasts the user's clean-up
	w := newWorkshop(t)
	w.user = w.with("DOCKER_HOST=" + engine)
	server := w.serve(standInRegistries(t))
	contains(t, w.open(withGo(t)...), "connections cannot be captured")

	for name, script := range packageClients {
		t.Run(name, func(t *testing.T) { w.expect(t, "hello", byVariables, script, server.url(interceptedHost)) })
	}
	contains(t, w.try(byCapture, packageClients["curl"], server.url(interceptedHost)).stderr, "Could not resolve host")
}

// engineWithoutNetAdmin returns the address of the engine behind a filter that
// keeps NET_ADMIN from new containers, as a locked-down platform does.
func engineWithoutNetAdmin(t *testing.T) string {
	engine := strings.TrimPrefix(enginetest.TCP(t), "tcp://")
	server := httptest.NewServer(&httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", engine
			if strings.HasSuffix(r.In.URL.Path, "/containers/create") {
				body, _ := io.ReadAll(r.In.Body) // the engine refuses half a body
				body = bytes.ReplaceAll(body, []byte(`"CAP_NET_ADMIN"`), []byte(`"CAP_CHOWN"`))
				r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
		},
	})
	t.Cleanup(server.Close)
	return "tcp://" + server.Listener.Addr().String()
}
