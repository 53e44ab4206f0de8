package bucket

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/patience"
)

// farewell is how long a helper may take to withdraw unfinished uploads.
const farewell = 2 * time.Second

// Opener connects to a provider, and gives up on a server that is silent for so long.
type Opener func(ctx context.Context, location Location, silence time.Duration) (Store, error)

// Serve is the helper's side of [Open]. It returns once the parent has gone.
func Serve(parent net.Conn, open Opener) {
	s := &server{open: open}
	listener := &single{parent, make(chan net.Conn, 1)}
	listener.next <- parent
	_ = (&http.Server{
		Handler: s, Protocols: protocols(),
		// A slow upload must not use up the window of the others.
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 64, MaxReceiveBufferPerStream: 256 << 10, MaxReceiveBufferPerConnection: 16 << 20},
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(listener.next)
			}
		},
	}).Serve(listener)
	patience.Within(farewell, s.busy.Lock)
}

// single is a listener with one connection.
type single struct {
	conn net.Conn
	next chan net.Conn
}

func (l *single) Addr() net.Addr { return l.conn.LocalAddr() }
func (l *single) Close() error   { return nil }
func (l *single) Accept() (net.Conn, error) {
	if conn, ok := <-l.next; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

type server struct {
	open  Opener
	store Store // set by the first call, which comes alone
	busy  sync.RWMutex
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.busy.RLock()
	defer s.busy.RUnlock()
	var c call
	err := json.Unmarshal([]byte(r.Header.Get(callHeader)), &c)
	ctx, lines := r.Context(), json.NewEncoder(w)
	var object Object
	switch c.Verb {
	case "open":
		var location Location
		if location, err = Parse(c.Key); err == nil {
			s.store, err = s.open(context.WithoutCancel(ctx), location, c.Patience) // SDKs keep it, to renew tokens
		}
	case "list":
		for object, err = range s.store.List(ctx, c.Key) {
			if err != nil || lines.Encode(answer{Object: object, More: true}) != nil {
				break
			}
		}
	case "stat":
		object, err = s.store.Stat(ctx, c.Key)
	case "write":
		object, err = s.store.Write(ctx, c.Key, r.Body, c.Only)
	case "delete":
		err = s.store.Delete(ctx, c.Key, c.Only)
	case "read":
		var content io.ReadCloser
		if content, object, err = s.store.Read(ctx, c.Key); err != nil {
			break
		}
		defer content.Close()
		_ = lines.Encode(answer{Object: object})
		_ = http.NewResponseController(w).Flush()
		if _, err := io.Copy(w, content); err != nil {
			w.Header().Set(http.TrailerPrefix+failureTrailer, encode(failureOf(err)))
		}
		return
	default:
		err = errors.Join(errors.New("unknown call"), err)
	}
	_ = lines.Encode(answer{Object: object, Failure: failureOf(err)})
}
