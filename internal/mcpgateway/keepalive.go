package mcpgateway

import (
	"io"
	"maps"
	"net/http"
	"sync"
	"time"
)

const keepAliveEvery = 10 * time.Second

// keepAlive writes comments into an event stream while a call lasts. Agents give
// up on an answer that does not begin, and an approval can take minutes.
type keepAlive struct {
	// header is apart from that of w, which the timer may be sending.
	header http.Header

	mu             sync.Mutex
	w              http.ResponseWriter
	timer          *time.Timer
	begun, stopped bool
}

func newKeepAlive(w http.ResponseWriter) *keepAlive { return &keepAlive{header: http.Header{}, w: w} }

func (k *keepAlive) start() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer == nil {
		k.timer = time.AfterFunc(keepAliveEvery, k.tick)
	}
}

func (k *keepAlive) tick() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopped {
		return
	}
	k.begin(http.StatusOK, http.Header{"Content-Type": {"text/event-stream"}})
	_, _ = io.WriteString(k.w, ": waiting\n\n") // a client that has left ends the call
	_ = http.NewResponseController(k.w).Flush()
	k.timer.Reset(keepAliveEvery)
}

func (k *keepAlive) stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopped = true; k.timer != nil {
		k.timer.Stop()
	}
}

func (k *keepAlive) begin(status int, header http.Header) {
	if !k.begun {
		k.begun = true
		maps.Copy(k.w.Header(), header)
		k.w.WriteHeader(status)
	}
}

func (k *keepAlive) Header() http.Header { return k.header }

func (k *keepAlive) WriteHeader(status int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.stopped {
		k.begin(status, k.header)
	}
}

func (k *keepAlive) Write(p []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopped {
		return 0, io.ErrClosedPipe
	}
	k.begin(http.StatusOK, k.header)
	n, err := k.w.Write(p)
	_ = http.NewResponseController(k.w).Flush()
	return n, err
}
