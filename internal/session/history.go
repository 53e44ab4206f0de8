package session

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"
)

// A batch of events ends at either bound, so a reader needs little memory.
const batchEvents, batchBytes = 500, 4 << 20

// ErrNoEvent means that an ID is not that of an event of the session.
var ErrNoEvent = errors.New("the session has no such event")

// Stored is an event as it is kept and sent.
type Stored struct {
	Position int64
	ID, Type string
	At       time.Time
	// Body is the JSON of an [Event], on one line.
	Body json.RawMessage
}

// Query selects events.
type Query struct {
	// After is the position to go on from, in the query's direction, or 0.
	After      int64
	Descending bool
	Limit      int
	// From and Until are inclusive, in microseconds since 1970. An Until of 0 is no bound.
	From, Until int64
	// Types is empty for all.
	Types []string
}

// Events returns at most the query's limit, and fewer if they are large.
func (e *Engine) Events(ctx context.Context, id string, q Query) (events []Stored, more bool, err error) {
	if q.Until == 0 {
		q.Until = math.MaxInt64
	}
	query, args := `SELECT position, type, at, body FROM events WHERE session = ? AND at BETWEEN ? AND ?`, []any{id, q.From, q.Until}
	if len(q.Types) > 0 {
		types, _ := json.Marshal(q.Types)
		query, args = query+` AND type IN (SELECT value FROM json_each(?))`, append(args, string(types))
	}
	order := ` AND position > ? ORDER BY position`
	if q.Descending {
		if order = ` AND position < ? ORDER BY position DESC`; q.After == 0 {
			q.After = math.MaxInt64
		}
	}
	// A query that is cancelled costs its connection, and this one is short.
	rows, err := e.db.QueryContext(context.WithoutCancel(ctx), query+order, append(args, q.After)...)
	if err != nil {
		return nil, false, err
	}
	defer rows.Close()
	for size := 0; rows.Next(); {
		if len(events) == q.Limit || size >= batchBytes {
			return events, true, nil
		}
		var event Stored
		var at int64
		if err := rows.Scan(&event.Position, &event.Type, &at, (*[]byte)(&event.Body)); err != nil {
			return nil, false, err
		}
		event.ID, event.At = eventID(id, event.Position), time.UnixMicro(at)
		events, size = append(events, event), size+len(event.Body)
	}
	return events, false, rows.Err()
}

// Position finds an event by its ID. "0" is before the first, and "" after the last.
func (e *Engine) Position(ctx context.Context, id, event string) (position int64, err error) {
	l, err := e.acquire(ctx, id)
	if err != nil {
		return 0, err
	}
	defer e.release(l)
	l.look(func(s *state) { position = s.Events })
	switch wanted, ok := positionOf(id, event); {
	case event == "":
		return position, nil
	case event == "0":
		return 0, nil
	case ok && wanted <= position:
		return wanted, nil
	}
	return 0, ErrNoEvent
}

// Follow sends each event after a position, until the session ends. When there
// has been none for quiet, it sends an empty batch. It holds nothing while send
// works, so a slow reader only falls behind.
func (e *Engine) Follow(ctx context.Context, id string, after int64, quiet time.Duration, send func([]Stored) error) error {
	l, err := e.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer e.release(l)
	silence := time.NewTimer(quiet) // a change that adds no event does not end it
	defer silence.Stop()
	for err == nil {
		var last int64
		var ended, deleted bool
		changed := l.look(func(s *state) { last, ended, deleted = s.Events, s.Status == Terminated, l.deleted })
		switch {
		case deleted:
			farewell := draft{state: &state{Events: last}, id: id}
			return send([]Stored{farewell.emit(eventOf(sessionDeleted))})
		case after < last:
			var events []Stored
			if events, _, err = e.Events(ctx, id, Query{After: after, Limit: batchEvents}); len(events) > 0 {
				after, err = events[len(events)-1].Position, send(events)
				silence.Reset(quiet)
			}
			err = errors.Join(err, ctx.Err())
			continue
		case ended:
			return nil
		}
		select {
		case <-changed:
		case <-silence.C:
			err = send(nil)
			silence.Reset(quiet)
		case <-ctx.Done():
			err = ctx.Err()
		case <-e.lifetime.Done():
			err = e.lifetime.Err()
		}
	}
	return err
}
