package bucket

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/guestbin"
	"github.com/sbx/sbx/internal/hint"
)

// helper is a running sbx-storage.
type helper struct {
	conn *http.ClientConn
	stop func()
}

func startHelper(ctx context.Context, location Location, options Options) (*helper, error) {
	program := options.Helper
	var err error
	if program == "" {
		program, err = guestbin.Storage(ctx, options.CacheFolder, func() {
			if options.Notice != nil {
				options.Notice("building the storage helper with Go; this happens once, and takes a few minutes")
			}
		})
	}
	h := &helper{}
	if err == nil {
		err = h.start(ctx, program)
	}
	if err != nil {
		// Not wrapped: a missing program must not pass for a missing object.
		return nil, cmp.Or(ctx.Err(), error(&failure{
			Message: "start the storage helper: " + err.Error(),
			Next:    cmp.Or(hint.Of(err), "check that sbx's cache folder can be written to, and allows running programs"),
		}))
	}
	if _, err := h.ask(ctx, call{Verb: "open", Key: location.String(), Patience: cmp.Or(options.Patience, time.Minute)}, nil); err != nil {
		h.stop()
		return nil, err
	}
	return h, nil
}

func (h *helper) start(ctx context.Context, program string) error {
	// Only the helper may inherit an end, or it would not see this process go.
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "helper"), os.NewFile(uintptr(pair[1]), "parent")
	defer ours.Close()
	defer theirs.Close()
	socket, err := net.FileConn(ours)
	if err != nil {
		return err
	}
	command := exec.Command(program)
	// A credential_process may have something to tell the user.
	command.ExtraFiles, command.Stderr = []*os.File{theirs}, os.Stderr
	transport := &http.Transport{
		Protocols: protocols(), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20},
		DialContext: func(context.Context, string, string) (net.Conn, error) { return socket, nil },
	}
	if h.conn, err = transport.NewClientConn(ctx, "http", "helper:80"); err == nil {
		err = command.Start()
	}
	if err != nil {
		_ = socket.Close()
		return err
	}
	h.stop = sync.OnceFunc(func() {
		_ = h.conn.Close()
		defer time.AfterFunc(2*farewell, func() { _ = command.Process.Kill() }).Stop()
		_ = command.Wait()
	})
	return nil
}

func (h *helper) Close() error {
	h.stop()
	return nil
}

// lost explains a failure to hear from the helper.
func lost(ctx context.Context, err error) error {
	return cmp.Or(ctx.Err(), error(&failure{Message: fmt.Sprint("the storage helper stopped: ", err), Next: "try again"}))
}

// reply is the rest of an answer.
type reply struct {
	ctx      context.Context
	response *http.Response
	body     *bufio.Reader
}

func (h *helper) send(ctx context.Context, c call, content io.Reader) (*reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://helper/", content)
	if err != nil {
		return nil, err
	}
	request.Header.Set(callHeader, encode(c))
	response, err := h.conn.RoundTrip(request) //nolint:bodyclose // reply.Close does
	if err != nil {
		return nil, lost(ctx, err)
	}
	return &reply{ctx, response, bufio.NewReader(response.Body)}, nil
}

func (r *reply) next() (a answer, err error) {
	line, err := r.body.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &a)
	}
	if err != nil {
		return answer{}, lost(r.ctx, err)
	} else if a.Failure != nil {
		return answer{}, a.Failure
	}
	return a, nil
}

func (r *reply) Close() error { return r.response.Body.Close() }

func (r *reply) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if errors.Is(err, io.EOF) {
		if why := new(failure); json.Unmarshal([]byte(r.response.Trailer.Get(failureTrailer)), why) == nil {
			err = why
		}
	} else if err != nil {
		err = lost(r.ctx, err)
	}
	return n, err
}

func (h *helper) ask(ctx context.Context, c call, content io.Reader) (Object, error) {
	r, err := h.send(ctx, c, content)
	if err != nil {
		return Object{}, err
	}
	defer r.Close()
	a, err := r.next()
	return a.Object, err
}

func (h *helper) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		r, err := h.send(ctx, call{Verb: "list", Key: prefix}, nil)
		if err != nil {
			yield(Object{}, err)
			return
		}
		defer r.Close()
		a, err := r.next()
		for a.More && yield(a.Object, nil) {
			a, err = r.next()
		}
		if err != nil {
			yield(Object{}, err)
		}
	}
}

func (h *helper) Stat(ctx context.Context, key string) (Object, error) {
	return h.ask(ctx, call{Verb: "stat", Key: key}, nil)
}

func (h *helper) Read(ctx context.Context, key string) (io.ReadCloser, Object, error) {
	r, err := h.send(ctx, call{Verb: "read", Key: key}, nil)
	if err != nil {
		return nil, Object{}, err
	}
	a, err := r.next()
	if err != nil {
		_ = r.Close()
		return nil, Object{}, err
	}
	return r, a.Object, nil
}

// Write reads content itself, since net/http could still do so after it returns.
func (h *helper) Write(ctx context.Context, key string, content io.Reader, only Condition) (object Object, err error) {
	body, feed := io.Pipe()
	var asking sync.WaitGroup
	asking.Go(func() {
		defer body.Close()
		object, err = h.ask(ctx, call{Verb: "write", Key: key, Only: only}, body)
	})
	_, unread := io.Copy(feed, content)
	if unread != nil {
		feed.CloseWithError(errBroken) // content's own error might wrap io.EOF
	} else {
		_ = feed.Close()
	}
	asking.Wait()
	if unread != nil && (err == nil || !errors.Is(unread, io.ErrClosedPipe)) {
		return Object{}, unread
	}
	return object, err
}

func (h *helper) Delete(ctx context.Context, key string, only Condition) error {
	_, err := h.ask(ctx, call{Verb: "delete", Key: key, Only: only}, nil)
	return err
}
