package e2e

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/enginetest"
)

// tripwire names the steps of an operation as they happen, and strikes at one.
// The steps are seen from outside, so sbx needs no crash points.
type tripwire struct {
	mu     sync.Mutex
	armed  bool
	passed []string
	counts map[string]int
	target string
	// strike reports whether the step's maker has died.
	strike func() bool
}

func (w *tripwire) arm(target string, strike func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed, w.passed, w.counts, w.target, w.strike = true, nil, map[string]int{}, target, strike
}

func (w *tripwire) disarm() (passed []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed = false
	return w.passed
}

// step reports whether the daemon was killed at it.
func (w *tripwire) step(name string) bool {
	w.mu.Lock()
	if !w.armed {
		w.mu.Unlock()
		return false
	}
	w.counts[name]++
	name = fmt.Sprintf("%s #%d", name, w.counts[name])
	w.passed = append(w.passed, name)
	w.armed = name != w.target
	hit, strike := !w.armed, w.strike
	w.mu.Unlock()
	return hit && strike()
}

// engineRelay stands between a daemon and the engine. Each request that changes
// something is a step before it is passed on, and another before it is answered.
type engineRelay struct {
	host string
	// held receives a request that the engine is slow over, as a way to finish it.
	held chan func()
}

// lateStep begins the steps at which the engine finishes a dead daemon's request
// only after the next daemon has cleared up.
const lateStep = "during "

var (
	apiVersionPrefix = regexp.MustCompile(`^/v[0-9.]+`)
	engineObjectName = regexp.MustCompile(`[0-9a-f]{64}|sbx-.*`)
)

func relayEngine(t *testing.T, wire *tripwire) *engineRelay {
	network, address, _ := strings.Cut(enginetest.Host(t), "://")
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	folder, err := os.MkdirTemp(shared, "relay")
	check(t, err)
	listener, err := net.Listen("unix", filepath.Join(folder, "engine.sock"))
	check(t, err)
	relay := &engineRelay{host: "unix://" + listener.Addr().String(), held: make(chan func(), 1)}
	send := func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodGet || r.Method == http.MethodHead || strings.HasSuffix(r.URL.Path, "/wait") {
			return transport.RoundTrip(r)
		}
		// An engine finishes a request whose client has died.
		r = r.Clone(context.WithoutCancel(r.Context()))
		if r.Body != nil {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				return nil, err
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		name := r.Method + " " + engineObjectName.ReplaceAllString(apiVersionPrefix.ReplaceAllString(r.URL.Path, ""), "ID")
		if wire.step("before " + name) {
			return nil, net.ErrClosed
		}
		if (name == "POST /containers/create" || name == "POST /commit") && wire.step(lateStep+name) {
			relay.held <- func() {
				if response, err := transport.RoundTrip(r); err == nil {
					response.Body.Close()
				}
			}
			return nil, net.ErrClosed
		}
		response, err := transport.RoundTrip(r)
		wire.step("after " + name)
		return response, err
	}
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		Transport: engineTripper(send), FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		server.Close()
		transport.CloseIdleConnections()
	})
	return relay
}

type engineTripper func(*http.Request) (*http.Response, error)

func (f engineTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// stepThroughWrites makes a step of each durable write in the folders. The
// kernel stops the daemon as it makes one, and it goes on once that is counted.
func stepThroughWrites(t *testing.T, wire *tripwire, daemon *os.Process, folders ...string) (stop func()) {
	watcher, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	check(t, err)
	for _, folder := range folders {
		_, err := unix.InotifyAddWatch(watcher, folder, unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_DELETE)
		check(t, err)
	}
	database, counted := filepath.Join(folders[0], "state.db"), ""
	_, err = unix.InotifyAddWatch(watcher, database+"-wal", unix.IN_MODIFY)
	check(t, err)
	// A transaction is many writes. SQLite counts the finished ones in bytes 8 to 11 of its index.
	isNews := func(write string) bool {
		if write != transactionStep {
			return true
		}
		index, _ := os.ReadFile(database + "-shm")
		before := counted
		counted = string(append(index, make([]byte, 12)...)[8:12])
		return counted != before
	}
	for _, control := range [][2]int{{unix.F_SETSIG, int(unix.SIGSTOP)}, {unix.F_SETOWN, daemon.Pid}, {unix.F_SETFL, unix.O_ASYNC | unix.O_NONBLOCK}} {
		_, err := unix.FcntlInt(uintptr(watcher), control[0], control[1])
		check(t, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var stepping sync.WaitGroup
	stepping.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
			if processState(daemon.Pid) == "T" {
				for _, write := range readWrites(watcher) {
					if isNews(write) {
						wire.step(write)
					}
				}
				_ = daemon.Signal(unix.SIGCONT)
			}
		}
	})
	return func() {
		cancel()
		stepping.Wait()
		unix.Close(watcher)
		_ = daemon.Signal(unix.SIGCONT)
	}
}

const transactionStep = "began a transaction"

func readWrites(watcher int) (writes []string) {
	verbs := map[uint32]string{unix.IN_CREATE: "made ", unix.IN_MOVED_TO: "replaced ", unix.IN_DELETE: "deleted ", unix.IN_MODIFY: transactionStep}
	buffer := make([]byte, 64<<10)
	n, _ := unix.Read(watcher, buffer)
	for events := buffer[:max(n, 0)]; len(events) > 0; {
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end])
		if extension := filepath.Ext(name); slices.Contains([]string{".tmp", ".age"}, extension) {
			name = "*" + extension
		}
		if verb, known := verbs[binary.NativeEndian.Uint32(events[4:])]; known && name != "reserve" && name != "spare" { // a timer makes those
			writes = append(writes, verb+name)
		}
		events = events[end:]
	}
	return writes
}

// processState is "" for a process that has gone.
func processState(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, after, _ := strings.Cut(string(stat), ") ")
	state, _, _ := strings.Cut(after, " ")
	return state
}
