package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/unixsock"
)

// grpcEcho returns each message at once, and counts them in a trailer.
func grpcEcho(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	if r.URL.Path != "/Echo/Say" {
		// An error at the start is a response of headers alone.
		w.Header().Set("Grpc-Status", "12")
		w.Header().Set("Grpc-Message", "no such method")
		w.Header()["Content-Length"] = nil
		return
	}
	messages := 0
	for prefix := make([]byte, 5); ; messages++ {
		if _, err := io.ReadFull(r.Body, prefix); err != nil {
			break
		}
		_, _ = w.Write(prefix)
		_, _ = io.CopyN(w, r.Body, int64(binary.BigEndian.Uint32(prefix[1:])))
		w.(http.Flusher).Flush()
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	w.Header().Set(http.TrailerPrefix+"Messages", strconv.Itoa(messages))
}

func grpcWorks(t *testing.T, w workshop) {
	server := w.serve(http.HandlerFunc(grpcEcho))
	w.everyWay("grpcio", server, `python3 "$WORKSPACE_DIR/grpc_client.py" "$1"`, "hello 1\nUNIMPLEMENTED no such method\none two three [] 3")
}

func webSocketsWork(t *testing.T, w workshop) {
	echo := websocket.Handler(func(socket *websocket.Conn) {
		_ = websocket.Message.Send(socket, "hello")
		for message := []byte(nil); websocket.Message.Receive(socket, &message) == nil; {
			_ = websocket.Message.Send(socket, message)
		}
	})
	server, plain, denied := w.serve(echo), w.net.http(echo.ServeHTTP, "plain.test"), w.net.https(echo.ServeHTTP, "denied.test")
	w.must("policy", "allow", "network", "plain.test")

	const client, want = `python3 "$WORKSPACE_DIR/websocket_client.py" "$1"`, "hello True True"
	w.everyWay("websockets", server, client, want)
	for _, how := range routes {
		w.expect(t, want, how, client, "http://plain.test:"+plain.port)
		contains(t, w.try(how, client, denied.url("denied.test")).stderr, "HTTP 403")
		contains(t, w.try(how, client, "https://"+interceptedHost+":"+closedPort(t, w.net.hosts[interceptedHost])).stderr, "HTTP 502")
	}
	equal(t, "connections to the denied host", denied.connections.Load(), 0)
}

// closedPort returns a port on which nothing listens at a loopback address.
func closedPort(t *testing.T, address string) string {
	listener, err := net.Listen("tcp", address+":0")
	check(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// noise is the same incompressible bytes at every call.
func noise(size int64) io.Reader { return io.LimitReader(mathrand.NewChaCha8([32]byte{}), size) }

func sha256Of(content io.Reader) string {
	digest := sha256.New()
	_, _ = io.Copy(digest, content)
	return fmt.Sprintf("%x", digest.Sum(nil))
}

func writeNoise(t *testing.T, path string, size int64) {
	file, err := os.Create(path)
	check(t, err)
	_, err = io.Copy(file, noise(size))
	check(t, err)
	check(t, file.Close())
}

func TestLargeBodiesTakeConstantMemory(t *testing.T) {
	const upload, download, allowedGrowth = 80 << 20, 256 << 20, 64 << 20
	if runtime.GOOS != "linux" {
		t.Skip("the daemon's memory is read from /proc")
	}
	w := newWorkshop(t)
	w.user = w.withoutRaceDetector()
	w.open()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello", hello)
	mux.HandleFunc("GET /large", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, noise(download)) })
	mux.HandleFunc("GET /broken", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.Copy(w, noise(1<<20))
		panic(http.ErrAbortHandler)
	})
	mux.HandleFunc("POST /upload", func(w http.ResponseWriter, r *http.Request) {
		if form, err := r.MultipartReader(); err == nil {
			for part, err := form.NextPart(); err == nil; part, err = form.NextPart() {
				fmt.Fprintln(w, sha256Of(part))
			}
		}
	})
	server := w.serve(mux)
	writeNoise(t, filepath.Join(w.work, "upload"), upload)

	w.expect(t, "hello", byVariables, `curl -fsS "$1/hello"`, server.url(interceptedHost))
	growth := w.watchDaemonMemory()
	uploaded, downloaded := sha256Of(noise(upload)), sha256Of(noise(download))
	for _, way := range []struct {
		how           route
		host, version string
	}{{byVariables, interceptedHost, "--http2"}, {byCapture, interceptedHost, "--http1.1"}, {byCapture, tunnelledHost, "--http2"}} {
		args := []string{server.url(way.host), way.version}
		w.expect(t, uploaded, way.how, `curl -fsS $2 -F file=@- "$1/upload" <"$WORKSPACE_DIR/upload"`, args...)
		w.expect(t, downloaded, way.how, `curl -fsS $2 "$1/large" | sha256sum | cut -d' ' -f1`, args...)
		w.expect(t, "broken", way.how, `curl -fsS $2 -o part "$1/broken" || { test -s part && echo broken; }`, args...)
	}
	grown := growth()
	t.Logf("the daemon's peak memory grew by %d MiB", grown>>20)
	if grown > allowedGrowth {
		t.Error("the daemon holds bodies in memory")
	}
}

// watchDaemonMemory returns a function that says how many bytes the daemon's
// peak memory has been above what it holds now.
func (u *user) watchDaemonMemory() func() int {
	dial := func(ctx context.Context) (net.Conn, error) {
		return unixsock.Dial(ctx, home.Home{Folder: u.state}.DaemonSocket())
	}
	daemon, err := api.NewClient(dial).Daemon(u.t.Context())
	check(u.t, err)
	process := "/proc/" + strconv.Itoa(daemon.PID)
	peak := func() int {
		_, line, _ := strings.Cut(readFile(u.t, process+"/status"), "VmHWM:")
		kibibytes, err := strconv.Atoi(strings.Fields(line)[0])
		check(u.t, err)
		return kibibytes << 10
	}
	const resetPeak = "5" // proc_pid_clear_refs(5)
	check(u.t, os.WriteFile(process+"/clear_refs", []byte(resetPeak), 0))
	before := peak()
	return func() int { return peak() - before }
}
