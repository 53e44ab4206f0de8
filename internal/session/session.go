// Package session runs the turns of an agent in a sandbox, and keeps their
// events. A turn is one headless process. Its output is acknowledged only once
// the events made of it are stored, so a new daemon carries on with no gap or
// repeat. Start with [Open].
package session

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/database"
)

// Errors for callers to branch on.
var (
	ErrNotFound = errors.New("there is no such session")
	// ErrNoProcess is how a [Host] says that a process has gone, with its output.
	ErrNoProcess = errors.New("the agent's process has gone")
	// ErrNoSandbox is how a [Host] says that a session can take no more turns.
	ErrNoSandbox = errors.New("the session's sandbox has been removed")
	// ErrClosing is how a [Host] says that the daemon is stopping. The turn waits for the next one.
	ErrClosing = errors.New("the daemon is stopping")
)

// Host runs processes in the sandbox of a session.
type Host interface {
	// Prepare waits until the sandbox can take a turn about the message.
	Prepare(ctx context.Context, session string, message []Block) (Setup, error)
	// Start starts a process that has input, unless one with its label is there.
	Start(ctx context.Context, session string, process Process) (id string, err error)
	// Attach speaks the frames of package stream.
	Attach(ctx context.Context, session, process string) (io.ReadWriteCloser, error)
	// Stop ends a process, and all that it started.
	Stop(ctx context.Context, session, process string) error
	// Collect takes a turn's results out of the sandbox, before the turn is seen to end.
	Collect(ctx context.Context, session string) error
}

// Setup is what a turn starts from.
type Setup struct {
	// Command is the kit's, for use without a terminal.
	Command []string
	Config  Config
	// Message names no stored file, but holds it.
	Message []Block
	// Warning, if any, is reported to the client, and the turn goes on.
	Warning string
}

// Process is the agent of one turn.
type Process struct {
	Command, Env []string
	Label        string
}

// Status says what a session is doing.
type Status string

// A session is also Idle while a turn waits for the client.
const (
	Idle       Status = "idle"
	Running    Status = "running"
	Terminated Status = "terminated"
)

// Summary is how a session stands.
type Summary struct {
	Status    Status    `json:"status"`
	UpdatedAt time.Time `json:"updated_at"`
	Usage     Usage     `json:"usage"`
	// Failure is why the last turn failed, or the session ended.
	Failure string `json:"failure,omitempty"`
	// Turns counts those that have ended.
	Turns int `json:"turns"`
	// InTurn is true from a message until its answer.
	InTurn bool `json:"in_turn,omitempty"`
}

// Engine holds every session of a home. It is safe for concurrent use.
type Engine struct {
	db   *sql.DB
	host Host
	log  *slog.Logger
	// governor is the host, if it is one.
	governor Governor
	// grace is how long an agent has to end by itself, and patience how long a sandbox may be out of reach.
	grace, patience time.Duration
	// retry is the pause before another attempt.
	retry time.Duration

	lifetime context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup
	// writing spares writers SQLite's own waiting, which polls.
	writing sync.Mutex

	mu     sync.Mutex
	loaded map[string]*live
}

// Open opens the database at path. Call [Engine.Resume] once host can be used.
func Open(ctx context.Context, path string, host Host, log *slog.Logger) (*Engine, error) {
	db, err := database.Open(ctx, path, migrations)
	if err != nil {
		return nil, err
	}
	const connections = 4 // each has its own cache, and no query outlasts its batch
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	e := &Engine{db: db, host: host, log: log, grace: 10 * time.Second, patience: 2 * time.Minute, retry: time.Second / 2, loaded: map[string]*live{}}
	e.governor, _ = host.(Governor)
	e.lifetime, e.end = context.WithCancel(context.WithoutCancel(ctx))
	return e, nil
}

// Resume takes up the turns that an earlier engine left.
func (e *Engine) Resume(ctx context.Context) error {
	var list []byte
	var ids []string
	err := e.db.QueryRowContext(ctx, `SELECT json_group_array(id) FROM sessions WHERE in_turn`).Scan(&list)
	if err == nil {
		err = json.Unmarshal(list, &ids)
	}
	for _, id := range ids {
		err = errors.Join(err, e.change(ctx, id, func(*draft) error { return nil }))
	}
	return err
}

// Stop lets go of the turns, whose agents go on working. After it, the host is not called.
func (e *Engine) Stop() {
	e.mu.Lock()
	e.end()
	e.mu.Unlock()
	e.workers.Wait()
}

// Close stops the engine, and closes its database.
func (e *Engine) Close() error {
	e.Stop()
	return e.db.Close()
}

// Create adds an idle session, unless it is there.
func (e *Engine) Create(ctx context.Context, id string) error {
	fresh, _ := json.Marshal(state{Summary: Summary{Status: Idle, UpdatedAt: now()}})
	e.writing.Lock()
	defer e.writing.Unlock()
	_, err := e.db.ExecContext(ctx, `INSERT OR IGNORE INTO sessions (id, in_turn, state, config) VALUES (?, 0, ?, '{}')`, id, string(fresh))
	return err
}

// Summary says how a session stands.
func (e *Engine) Summary(ctx context.Context, id string) (summary Summary, err error) {
	var text []byte
	if err = e.db.QueryRowContext(ctx, `SELECT state FROM sessions WHERE id = ?`, id).Scan(&text); errors.Is(err, sql.ErrNoRows) {
		return summary, ErrNotFound
	} else if err != nil {
		return summary, err
	}
	return summary, json.Unmarshal(text, &summary)
}

// Await returns once the session has no turn, or with [ErrClosing] when the engine stops.
func (e *Engine) Await(ctx context.Context, id string) (summary Summary, err error) {
	l, err := e.acquire(ctx, id)
	if err != nil {
		return summary, err
	}
	defer e.release(l)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(e.lifetime, func() { cancel(ErrClosing) })()
	err = l.until(ctx, func(s *state) bool {
		summary = s.Summary
		return !s.InTurn
	})
	return summary, err
}

// Note adds an event that changes nothing else.
func (e *Engine) Note(ctx context.Context, id string, event Event) error {
	return e.change(ctx, id, func(d *draft) error { d.emit(event); return nil })
}

// Terminate ends a session for good, because of a failure unless that is nil.
// Its events stay. Its agent is told to stop, but only removing the sandbox, which
// is left to the caller, makes sure of that.
func (e *Engine) Terminate(ctx context.Context, id string, failure *Failure) error {
	return e.change(ctx, id, func(d *draft) error { d.terminate(failure); return nil })
}

// Delete removes a session with its events, and tells those who follow it.
func (e *Engine) Delete(ctx context.Context, id string) error {
	l, err := e.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer e.release(l)
	l.mu.Lock()
	defer l.mu.Unlock()
	e.writing.Lock()
	defer e.writing.Unlock()
	if _, err := e.db.ExecContext(context.WithoutCancel(ctx), `DELETE FROM sessions WHERE id = ?`, id); err != nil {
		return err
	}
	l.state.Failure = "the session was deleted"
	l.deleted, l.state.Turn, l.state.InTurn, l.state.Status = true, nil, false, Terminated
	l.announce()
	return nil
}

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
