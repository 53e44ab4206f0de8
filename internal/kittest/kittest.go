// Package kittest starts, on loopback, the registries and git servers that
// tests of kit sharing need. Each ends with its test.
package kittest

import (
	"bytes"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/enginetest"
)

// The login that the servers here accept.
const (
	Username = "tester"
	Password = "correct-horse"
)

// Program returns the path of a program that the test cannot do without.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	enginetest.Missing(t, "%s is not installed; run the tests through scripts/with-test-setup.sh", name)
	return ""
}

// TLS is how a client comes to trust a server.
type TLS struct {
	Transport http.RoundTripper
	// CAFile holds the certificate as PEM.
	CAFile string
}

func serveTLS(t testing.TB, handler http.Handler) (host string, trust TLS) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = quiet()
	server.StartTLS()
	t.Cleanup(server.Close)
	trust = TLS{Transport: server.Client().Transport, CAFile: filepath.Join(t.TempDir(), "ca.pem")}
	writeFile(t, trust.CAFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), 0o600)
	return server.Listener.Addr().String(), trust
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t testing.TB, path, content string, mode os.FileMode) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), mode))
}

// socketDir is short, because a socket's path holds about 100 bytes.
func socketDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "kittest")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// start runs a server until the test ends, and waits for its socket.
func start(t testing.TB, socket string, command *exec.Cmd) {
	t.Helper()
	var output bytes.Buffer
	command.Stdout, command.Stderr, command.WaitDelay = &output, &output, time.Second
	check(t, command.Start())
	ended := make(chan struct{})
	go func() {
		_ = command.Wait()
		close(ended)
	}()
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGKILL)
		<-ended
	})
	for deadline := time.After(2 * time.Minute); ; {
		if connection, err := net.Dial("unix", socket); err == nil {
			_ = connection.Close()
			return
		}
		select {
		case <-ended:
			t.Fatalf("%s ended: %s", command.Path, &output)
		case <-deadline:
			t.Fatalf("%s does not listen", command.Path)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
