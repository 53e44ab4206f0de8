// Package enginetest gives tests a real Docker engine.
package enginetest

import (
	"context"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbx/sbx/sandbox/docker"
)

// Missing ends a test that lacks something it needs. The test fails where
// CI=true or SBX_TEST_REQUIRE=1, and is skipped elsewhere.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" || os.Getenv("SBX_TEST_REQUIRE") == "1" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Endpoint returns the engine that sbx would use, once it has answered.
func Endpoint(t testing.TB) docker.Endpoint {
	t.Helper()
	endpoint, err := docker.Resolve(os.Getenv)
	if err != nil {
		Missing(t, "this test needs a Docker engine: %v", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	backend, err := docker.Connect(ctx, docker.Options{Endpoint: endpoint, HomeID: "enginetest"})
	if err != nil {
		Missing(t, "this test needs a Docker engine, which scripts/engine.sh starts: %v", err)
	}
	backend.Close()
	return endpoint
}

// Host returns the engine's address, as DOCKER_HOST spells it.
func Host(t testing.TB) string {
	t.Helper()
	return Endpoint(t).Host
}

// TCP returns a tcp:// address on loopback that leads to the engine until the
// test ends. To sbx it looks like an engine on another machine.
func TCP(t testing.TB) string {
	t.Helper()
	endpoint := Endpoint(t)
	network, address, _ := strings.Cut(endpoint.Host, "://")
	if endpoint.TLS {
		Missing(t, "this test needs a Docker engine without TLS, not %s", endpoint.Host)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var forwarders sync.WaitGroup
	forwarders.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			forwarders.Go(func() { forward(ctx, client, network, address) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		cancel()
		forwarders.Wait()
	})
	return "tcp://" + listener.Addr().String()
}

func forward(ctx context.Context, client net.Conn, network, address string) {
	defer client.Close()
	engine, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return
	}
	defer engine.Close()
	stop := context.AfterFunc(ctx, func() {
		client.Close()
		engine.Close()
	})
	defer stop()
	var directions sync.WaitGroup
	directions.Go(func() { copyThenCloseWrite(engine, client) })
	copyThenCloseWrite(client, engine)
	directions.Wait()
}

func copyThenCloseWrite(to, from net.Conn) {
	_, _ = io.Copy(to, from) // a broken connection ends like a closed one
	if half, ok := to.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}
