package session

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"sync"
	"time"
)

// migrations are numbered by position, so only ever append. The JSON is versioned with them.
var migrations = []string{`
CREATE TABLE sessions (
	id TEXT PRIMARY KEY,
	in_turn INTEGER NOT NULL,
	state TEXT NOT NULL,
	config TEXT NOT NULL
) STRICT;
CREATE INDEX sessions_in_turn ON sessions (in_turn) WHERE in_turn;
CREATE TABLE events (
	session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
	position INTEGER NOT NULL,
	type TEXT NOT NULL,
	at INTEGER NOT NULL,
	body TEXT NOT NULL,
	UNIQUE (session, position)
) STRICT;
`, `
CREATE TABLE pieces (
	session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
	start INTEGER NOT NULL,
	body BLOB NOT NULL,
	UNIQUE (session, start)
) STRICT;
`}

// state is stored in the same transaction as the events that led to it.
type state struct {
	Summary
	// Events and Bytes measure the history.
	Events int64 `json:"events"`
	Bytes  int64 `json:"bytes"`
	// Conversation is the agent's own name for it, once it has one.
	Conversation string    `json:"conversation,omitempty"`
	RunningSince time.Time `json:"running_since,omitzero"`
	// Queue holds the positions of the messages that wait for a turn.
	Queue []int64 `json:"queue,omitempty"`
	Turn  *turn   `json:"turn,omitempty"`
}

// live is a session that somebody is using.
type live struct {
	id    string
	users int // under the engine's lock

	mu     sync.Mutex
	stored []byte
	state  state
	// config is the turn's. It is stored apart, since it is large and seldom changes.
	config           Config
	changed          chan struct{}
	working, deleted bool
}

func (e *Engine) acquire(ctx context.Context, id string) (*live, error) {
	e.mu.Lock()
	l := e.loaded[id]
	if l == nil {
		l = &live{id: id, changed: make(chan struct{})}
		e.loaded[id] = l
	}
	l.users++
	e.mu.Unlock()
	if err := l.load(ctx, e.db); err != nil {
		e.release(l)
		return nil, err
	}
	return l, nil
}

func (l *live) load(ctx context.Context, db *sql.DB) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deleted {
		return ErrNotFound
	} else if l.stored != nil {
		return nil
	}
	var stored, config []byte
	err := db.QueryRowContext(ctx, `SELECT state, config FROM sessions WHERE id = ?`, l.id).Scan(&stored, &config)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	} else if err != nil {
		return err
	}
	err = errors.Join(json.Unmarshal(stored, &l.state), json.Unmarshal(config, &l.config))
	if t := l.state.Turn; err == nil && t != nil {
		t.partial, err = loadPartial(ctx, db, l.id)
	}
	if err == nil {
		l.stored = stored
	}
	return err
}

func loadPartial(ctx context.Context, db *sql.DB, id string) (line partial, err error) {
	rows, err := db.QueryContext(ctx, `SELECT body FROM pieces WHERE session = ? ORDER BY start`, id)
	if err != nil {
		return line, err
	}
	defer rows.Close()
	for rows.Next() {
		var piece sql.RawBytes
		if err := rows.Scan(&piece); err != nil {
			return line, err
		}
		line.text = append(line.text, piece...)
	}
	line.stored = len(line.text)
	return line, rows.Err()
}

func (e *Engine) release(l *live) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if l.users--; l.users == 0 {
		delete(e.loaded, l.id)
	}
}

func (l *live) announce() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// look returns a channel that is closed at the first change after read.
func (l *live) look(read func(*state)) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	read(&l.state)
	return l.changed
}

func (l *live) until(ctx context.Context, holds func(*state) bool) error {
	for {
		var done bool
		changed := l.look(func(s *state) { done = holds(s) })
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// draft is a change that nobody sees until all of it is stored.
type draft struct {
	*state
	id        string
	config    Config
	newConfig bool
	added     []Stored
	// hadPieces says that the start of a line was stored before this change.
	hadPieces bool
	// governor may be nil. It is told of called.
	governor Governor
	called   []Event
}

func (d *draft) emit(event Event) Stored {
	d.Events++
	event.ID, event.ProcessedAt = eventID(d.id, d.Events), now()
	body, _ := json.Marshal(event) // its raw parts have all been parsed
	stored := Stored{Position: d.Events, ID: event.ID, Type: event.Type, At: event.ProcessedAt, Body: body}
	d.added, d.Bytes, d.UpdatedAt = append(d.added, stored), d.Bytes+int64(len(body)), event.ProcessedAt
	return stored
}

func (e *Engine) change(ctx context.Context, id string, edit func(*draft) error) error {
	l, err := e.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer e.release(l)
	return e.commit(l, edit)
}

// commit stores all that edit does, or none of it, and sees that a turn has a worker.
func (e *Engine) commit(l *live, edit func(*draft) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deleted {
		return ErrNotFound
	}
	d := &draft{state: new(state), id: l.id, config: l.config, governor: e.governor}
	if err := json.Unmarshal(l.stored, d.state); err != nil {
		return err
	}
	if t := l.state.Turn; t != nil {
		d.Turn.partial, d.hadPieces = t.partial, t.partial.stored > 0
	}
	if err := edit(d); err != nil {
		return err
	}
	d.settle()
	stored, err := e.store(d)
	if err != nil {
		return err
	}
	d.noteCalls()
	l.stored, l.state, l.config = stored, *d.state, d.config
	l.announce()
	e.mu.Lock()
	defer e.mu.Unlock()
	if l.state.Turn != nil && !l.working && e.lifetime.Err() == nil {
		l.working = true
		l.users++
		e.workers.Go(func() { e.work(l) })
	}
	return nil
}

func (e *Engine) store(d *draft) ([]byte, error) {
	ctx := context.WithoutCancel(e.lifetime)
	stored, err := json.Marshal(d.state)
	if err != nil {
		return nil, err
	} else if !json.Valid(stored) { // it could never be read again
		return nil, &Refusal{Reason: "an event is nested too deeply"}
	}
	e.writing.Lock()
	defer e.writing.Unlock()
	tx, err := e.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	run := func(query string, args ...any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, query, args...)
		}
	}
	run(`UPDATE sessions SET state = ?, in_turn = ? WHERE id = ?`, string(stored), d.InTurn, d.id)
	if d.newConfig {
		config, _ := json.Marshal(d.config) // it was parsed from JSON
		run(`UPDATE sessions SET config = ? WHERE id = ?`, string(config), d.id)
	}
	line := new(partial)
	if d.Turn != nil {
		line = &d.Turn.partial
	}
	if d.hadPieces && line.stored == 0 {
		run(`DELETE FROM pieces WHERE session = ?`, d.id)
	}
	if line.stored < len(line.text) {
		run(`INSERT INTO pieces VALUES (?, ?, ?)`, d.id, line.stored, line.text[line.stored:])
		line.stored = len(line.text)
	}
	for _, event := range d.added {
		run(`INSERT INTO events VALUES (?, ?, ?, ?, ?)`, d.id, event.Position, event.Type, event.At.UnixMicro(), string(event.Body))
	}
	if err != nil {
		return nil, err
	}
	return stored, tx.Commit()
}
