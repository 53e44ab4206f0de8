package docker

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/system"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// silentSocket accepts connections and never answers.
func silentSocket(t *testing.T) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "sbx")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(folder) })
	listener, err := net.Listen("unix", filepath.Join(folder, "é a.sock"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestResolve(t *testing.T) {
	home, socket := t.TempDir(), silentSocket(t)
	context := func(kind, name, file string) string {
		return filepath.Join(home, ".docker/contexts", kind, fmt.Sprintf("%x", sha256.Sum256([]byte(name))), file)
	}
	write(t, home+"/.docker/config.json", "\ufeff{\r\n\"currentContext\": \"vm\"}")
	write(t, context("meta", "vm", "meta.json"), `{"Endpoints":{"docker":{"Host":"unix:///vm.sock"}}}`)
	write(t, context("meta", "far", "meta.json"), `{"Endpoints":{"docker":{"Host":"tcp://far.example.test"}}}`)
	contextCA := write(t, context("tls", "far", "docker/ca.pem"), "")
	key := write(t, home+"/certs/key.pem", "")
	write(t, home+"/broken/config.json", "{")

	type env = map[string]string
	for _, test := range []struct {
		env     env
		want    Endpoint
		problem string
	}{
		{env: env{}, want: Endpoint{Host: "unix:///vm.sock"}},
		{env: env{"DOCKER_CONTEXT": "default"}, want: Endpoint{Host: "unix://" + socket}},
		{env: env{"DOCKER_CONFIG": home + "/none"}, want: Endpoint{Host: "unix://" + socket}},
		{env: env{"DOCKER_CONTEXT": "far"}, want: Endpoint{Host: "tcp://far.example.test:2376", TLS: true, TLSCA: contextCA}},
		{env: env{"DOCKER_CONTEXT": "far", "DOCKER_HOST": "[::1]"}, want: Endpoint{Host: "tcp://[::1]:2375"}},
		{env: env{"DOCKER_HOST": "tcp://example.test:1", "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": home + "/certs"},
			want: Endpoint{Host: "tcp://example.test:1", TLS: true, TLSKey: key}},
		{env: env{"DOCKER_CONTEXT": "gone"}, problem: `no Docker context named "gone"`},
		{env: env{"DOCKER_CONFIG": home + "/broken"}, problem: "config.json"},
		{env: env{"DOCKER_HOST": "ssh://me@example.test"}, problem: "ssh://"},
		{env: env{"DOCKER_HOST": "tcp://me:hunter2@example.test"}, problem: "malformed"},
	} {
		test.env["HOME"] = home
		got, err := resolve(func(name string) string { return test.env[name] }, []string{home + "/absent", key, socket})
		if got != test.want || (err == nil) != (test.problem == "") {
			t.Errorf("%v: got %+v, %v", test.env, got, err)
		} else if err != nil && (!strings.Contains(err.Error(), test.problem) || strings.Contains(err.Error(), "hunter2") || hint.Of(err) == "") {
			t.Errorf("%v: error = %v", test.env, err)
		}
	}
}

func FuzzParseHost(f *testing.F) {
	for _, seed := range []string{"unix:///a b", "unix://", "tcp://[::1]", "example.test:1", "tcp://:2", "fd://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, host string) {
		network, address, err := parseHost(host, false)
		if err != nil {
			return
		}
		if network2, address2, err := parseHost(network+"://"+address, false); network2 != network || address2 != address {
			t.Errorf("%q is %s %q, and that is %s %q, %v", host, network, address, network2, address2, err)
		}
	})
}

func fakeEngine(info string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		fmt.Fprint(w, info)
	})
}

func TestConnectExplainsEachFailure(t *testing.T) {
	serve := func(handler http.Handler) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	const hanging = "does not answer"
	hosts := map[string]string{
		"no Docker engine is running": "unix://" + filepath.Join(filepath.Dir(silentSocket(t)), "absent"),
		hanging:                       "unix://" + silentSocket(t),
		"is not a Docker engine":      serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})),
		"check DOCKER_HOST":           serve(http.NotFoundHandler()),
		`runs "windows" containers`:   serve(fakeEngine(`{"OSType":"windows"}`)),
		"userns-remap":                serve(fakeEngine(`{"OSType":"linux","SecurityOptions":["name=userns"]}`)),
	}
	if os.Geteuid() != 0 { // root may use any socket
		forbidden := silentSocket(t)
		if err := os.Chmod(forbidden, 0); err != nil {
			t.Fatal(err)
		}
		hosts["no permission"] = "unix://" + forbidden
	}
	for want, host := range hosts {
		patience := time.Minute
		if want == hanging {
			patience = 100 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		_, err := Connect(ctx, Options{Endpoint: Endpoint{Host: host}, HomeID: "home"})
		cancel()
		if next := hint.Of(err); next == "" || !strings.Contains(err.Error()+next, want) {
			t.Errorf("error = %v (%s), want %q and a hint", err, next, want)
		}
	}
}

func TestConnectVerifiesTLS(t *testing.T) {
	server := httptest.NewTLSServer(fakeEngine(`{"OSType":"linux","ID":"engine"}`))
	defer server.Close()
	options := Options{Endpoint: Endpoint{Host: "tcp://" + server.Listener.Addr().String(), TLS: true}, HomeID: "home"}
	if _, err := Connect(t.Context(), options); hint.Of(err) != tlsHint {
		t.Errorf("an unknown authority gave %v", err)
	}
	options.Endpoint.TLSCA = write(t, t.TempDir()+"/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	backend, err := Connect(t.Context(), options)
	if err != nil || backend.Engine().ID != "engine" {
		t.Fatal(err)
	}
	backend.Close()
}

func TestDescribeEngine(t *testing.T) {
	const local, kernel = "unix:///docker.sock", "6.1.0"
	for name, test := range map[string]struct {
		host, goos string
		info       system.Info
		shares     bool
		ownership  sandbox.Ownership
	}{
		"local":    {local, "linux", system.Info{KernelVersion: kernel}, true, sandbox.OwnershipDirect},
		"remote":   {"tcp://example.test:1", "linux", system.Info{KernelVersion: kernel}, false, sandbox.OwnershipDirect},
		"VM":       {local, "linux", system.Info{KernelVersion: "6.8.0"}, false, sandbox.OwnershipDirect},
		"gVisor":   {local, "linux", system.Info{KernelVersion: kernel, DefaultRuntime: "runsc"}, false, sandbox.OwnershipDirect},
		"rootless": {local, "linux", system.Info{KernelVersion: kernel, SecurityOptions: []string{"name=rootless"}}, true, sandbox.OwnershipRootless},
		"Desktop":  {local, "linux", system.Info{KernelVersion: kernel, OperatingSystem: "Docker Desktop"}, false, sandbox.OwnershipRootless},
		"macOS":    {local, "darwin", system.Info{OperatingSystem: "Docker Desktop"}, false, sandbox.OwnershipTranslated},
	} {
		if got := describeEngine(test.host, test.info, test.goos, kernel); got.SharesSockets != test.shares || got.Ownership != test.ownership {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
