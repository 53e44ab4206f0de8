package proxy

import (
	"io"
	"net/http"
	"strconv"

	"github.com/sbx/sbx/policy"
)

// Watch follows one allowed request, or answers it in the host's place.
type Watch struct {
	// Status, unless 0, keeps the request from the host. The client gets JSON
	// as the body, and the log gets Note.
	Status     int
	JSON, Note string
	// Body gets the response's body, decompressed and scrubbed, each part once
	// the client has been sent it. It must not block, and its errors are ignored.
	Body io.Writer
	// Done is then called once, with the status that the client got, and with
	// whether the response was cut short. Both must be set if Status is 0.
	Done func(status int, cut bool)
}

func (g *Gateway) mustRead(t policy.Target) bool {
	return g.sandbox.MustRead != nil && g.sandbox.MustRead(t)
}

func (g *Gateway) watchFor(t policy.Target, r *http.Request) *Watch {
	if g.sandbox.Watch == nil {
		return nil
	}
	return g.sandbox.Watch(t, r)
}

func (g *Gateway) answerFor(watch *Watch, w http.ResponseWriter, record *Record) {
	record.Status, record.Note = watch.Status, watch.Note
	g.recordEnd(record)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(watch.JSON)))
	w.WriteHeader(watch.Status)
	_, _ = io.WriteString(w, watch.JSON)
}
