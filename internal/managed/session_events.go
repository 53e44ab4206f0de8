package managed

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/sbx/sbx/internal/session"
)

const (
	pingEvery = 15 * time.Second
	// readerPatience is how long a reader may take over one batch. It can come back with Last-Event-ID.
	readerPatience = 2 * time.Minute
)

// EventsRequest sends events to a session.
type EventsRequest struct {
	Events []json.RawMessage `json:"events"`
}

// SentEvents has the events as they were stored.
type SentEvents struct {
	Data []json.RawMessage `json:"data"`
}

func eventRoutes() []Route {
	const events = "/v1/sessions/{id}/events"
	list := answer("GET "+events, "Lists a session's events, oldest first", (*Service).listEvents)
	list.Out = reflect.TypeFor[Page[session.Event]]()
	return []Route{
		list,
		answerBody("POST "+events, "Sends messages, interrupts, approvals and the results of custom tools", (*Service).sendEvents),
		{Pattern: "GET " + events + "/stream", Summary: "Streams events from now, or from Last-Event-ID", Serve: (*Service).streamEvents},
	}
}

func bodies(events []session.Stored) []json.RawMessage {
	all := make([]json.RawMessage, len(events))
	for i, event := range events {
		all[i] = event.Body
	}
	return all
}

func (s *Service) sendEvents(r *http.Request, body EventsRequest) (SentEvents, error) {
	record, err := s.sessions().get(r.Context(), r.PathValue("id"))
	if err = cmp.Or(err, record.checkLive()); err != nil {
		return SentEvents{}, err
	} else if len(body.Events) == 0 {
		return SentEvents{}, invalid("events", "give at least one")
	}
	inputs, err := s.readEvents(r.Context(), "events", record.Adapter, body.Events)
	if err != nil {
		return SentEvents{}, err
	}
	accepted, err := s.engine.Send(r.Context(), record.ID, inputs)
	if refusal, ok := errors.AsType[*session.Refusal](err); ok {
		err = invalid(item("events", refusal.Index), "%s", refusal.Reason)
	}
	return SentEvents{bodies(accepted)}, explainSession(record.ID, err)
}

func (s *Service) listEvents(r *http.Request) (page Page[json.RawMessage], err error) {
	p, err := readPaging(r, "asc")
	if err == nil {
		_, err = s.sessions().get(r.Context(), r.PathValue("id"))
	}
	if err != nil {
		return page, err
	} else if p.Backward {
		return page, invalid("page", "it is not a cursor that this list gave")
	} else if !r.URL.Query().Has("limit") {
		p.Limit = maxLimit
	}
	events, more, err := s.engine.Events(r.Context(), r.PathValue("id"), session.Query{
		After: p.After, Descending: !p.Ascending, Limit: p.Limit, From: p.from(), Until: p.until(), Types: readList(r, "types"),
	})
	if page.Data = bodies(events); more {
		page.NextPage = cursor(events[len(events)-1].Position, false)
	}
	return page, err
}

// streamEvents fixes its place before it answers, so that a client may send as soon as it has the headers.
func (s *Service) streamEvents(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	after, err := s.engine.Position(r.Context(), id, r.Header.Get("Last-Event-ID"))
	if errors.Is(err, session.ErrNoEvent) {
		err = invalid("Last-Event-ID", "it is the id of an event of this session, or 0 for all of them")
	}
	if err != nil {
		WriteError(w, explainSession(id, err))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	control, out := http.NewResponseController(w), bufio.NewWriter(w)
	send := func(events []session.Stored) error {
		_ = control.SetWriteDeadline(time.Now().Add(readerPatience)) // without one, it only lasts longer
		if len(events) == 0 {
			fmt.Fprint(out, "event: ping\ndata: {\"type\":\"ping\"}\n\n")
		}
		for _, event := range events {
			fmt.Fprintf(out, "event: %s\nid: %s\ndata: %s\n\n", event.Type, event.ID, event.Body)
		}
		return cmp.Or(out.Flush(), control.Flush())
	}
	if send(nil) != nil || s.engine.Follow(r.Context(), id, after, pingEvery, send) != nil {
		panic(http.ErrAbortHandler) // a clean end would say that the session has ended
	}
	_ = control.SetWriteDeadline(time.Time{}) // the connection may be used again
}
