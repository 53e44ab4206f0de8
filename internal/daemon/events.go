package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/secret"
)

// bell wakes those who follow the events. Its zero value is ready.
type bell struct {
	mu   sync.Mutex
	next chan struct{}
}

func (b *bell) listen() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// emit records a change that has happened, and so cannot fail it.
func (d *daemon) emit(ctx context.Context, happened event.Event) {
	d.auditEvent(ctx, happened)
	happened.Time = time.Now().UTC()
	if err := d.store.AddEvent(context.WithoutCancel(d.lifetime), happened); err != nil {
		d.log.Warn("cannot record an event", "type", happened.Type, "action", happened.Action, "name", happened.Name, "error", err)
	}
	d.newEvents.ring()
}

func (d *daemon) emitSandbox(ctx context.Context, e *entry, action event.Action, reason string) {
	d.emit(ctx, event.Event{Type: event.Sandbox, Action: action, Name: e.name, Sandbox: e.name, SandboxID: e.id, Reason: reason})
}

func (d *daemon) emitSecret(ctx context.Context, scope *entry, key secret.Key, action event.Action) {
	d.emit(ctx, event.Event{Type: event.Secret, Action: action, Name: key.Service, Sandbox: scope.scopeName(), SandboxID: scope.scopeID()})
}

// emitRules records the hosts that rules have and others lack.
func (d *daemon) emitRules(ctx context.Context, action event.Action, rules, others []store.Rule) {
	for _, rule := range rules {
		hosts := rule.Resources
		if i := slices.IndexFunc(others, func(other store.Rule) bool { return other.ID == rule.ID }); i >= 0 {
			hosts = slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return slices.Contains(others[i].Resources, host) })
		}
		if len(hosts) == 0 {
			continue
		}
		detail := string(rule.Effect) + " " + strings.Join(hosts, ",")
		if rule.IsHTTP() { // its path may be a sandbox's text
			detail += " for some requests"
		}
		d.emit(ctx, event.Event{Type: event.Rule, Action: action, Name: rule.ID, Detail: detail, Sandbox: rule.Sandbox, SandboxID: rule.SandboxID})
	}
}

// answerFeed sends each item as it comes.
func answerFeed[T any](handle func(*http.Request, func(T) error) error) http.HandlerFunc {
	return writes[api.FeedLine[T]](linesType, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", linesType)
		lines, control := json.NewEncoder(w), http.NewResponseController(w)
		// A reader that has stalled, in a pager say, must not hold up the daemon's end.
		defer context.AfterFunc(r.Context(), func() { _ = control.SetWriteDeadline(time.Now()) })()
		_ = control.Flush() // or a client whose daemon ends might repeat the request, and start another
		err := handle(r, func(item T) error { return cmp.Or(lines.Encode(api.FeedLine[T]{Item: &item}), control.Flush()) })
		switch {
		case r.Context().Err() != nil:
			panic(http.ErrAbortHandler) // so that the client sees a daemon that has gone
		case err != nil:
			_ = lines.Encode(api.FeedLine[T]{Error: explain(err)})
		default:
			_ = lines.Encode(api.FeedLine[T]{End: true})
		}
	})
}

func (d *daemon) feedEvents(r *http.Request, send func(event.Event) error) error {
	query := r.URL.Query()
	after, badID := strconv.ParseInt(cmp.Or(query.Get("after"), "0"), 10, 64)
	since, badTime := time.Parse(time.RFC3339Nano, cmp.Or(query.Get("since"), "1970-01-01T00:00:00Z"))
	if badID != nil || badTime != nil {
		return refuse(api.CodeInvalid, "", "after must be an event's ID, and since an RFC 3339 time")
	}
	for name := query.Get("sandbox"); ; {
		rung := d.newEvents.listen()
		events, err := d.store.Events(r.Context(), after, since)
		if err != nil {
			return err
		}
		for _, next := range events {
			if after = next.ID; name != "" && name != next.Sandbox && name != next.SandboxID {
				continue
			}
			if err := send(next); err != nil {
				return err
			}
		}
		if len(events) > 0 {
			continue
		}
		if query.Get("follow") != "true" {
			return nil
		}
		select {
		case <-rung:
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
}
