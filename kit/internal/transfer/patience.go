package transfer

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// Patience is how long a server may be silent.
const Patience = time.Minute

var errSilent = Transient(errors.New("the server sent nothing for a minute"))

// Watch ends a context when nothing has moved for [Patience].
type Watch struct {
	// Context is what the watched work runs under.
	Context context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
}

// NewWatch starts a Watch, which the caller stops.
func NewWatch(ctx context.Context) *Watch {
	ctx, cancel := context.WithCancelCause(ctx)
	return &Watch{ctx, cancel, time.AfterFunc(Patience, func() { cancel(errSilent) })}
}

// Stop ends the context.
func (w *Watch) Stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// Reader counts each read of from as a sign of life.
func (w *Watch) Reader(from io.Reader) io.Reader {
	return watchedReader{from, func(int) { w.timer.Reset(Patience) }}
}

// Explain replaces an error that the Watch itself caused.
func (w *Watch) Explain(err error) error {
	if err != nil && errors.Is(context.Cause(w.Context), errSilent) {
		return errSilent
	}
	return err
}

// Watched returns base, or the default transport, with a Watch on each request.
func Watched(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return watchedTransport{base}
}

type watchedTransport struct{ base http.RoundTripper }

func (t watchedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	watch := NewWatch(request.Context())
	request = request.WithContext(watch.Context)
	if body := request.Body; body != nil && body != http.NoBody {
		request.Body = struct {
			io.Reader
			io.Closer
		}{watch.Reader(body), body}
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		defer watch.Stop()
		return nil, watch.Explain(err)
	}
	response.Body = watchedBody{watch.Reader(response.Body), response.Body, watch}
	return response, nil
}

type watchedBody struct {
	reader io.Reader
	closer io.Closer
	watch  *Watch
}

func (b watchedBody) Read(into []byte) (int, error) {
	n, err := b.reader.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		// HTTP/2 has errors of its own for a body that breaks off.
		err = Transient(b.watch.Explain(err))
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.watch.Stop()
	return b.closer.Close()
}
