// Package egresslog keeps the egress log: one record for each request or connection
// that the proxy decided on, and a running count for each host.
package egresslog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/database"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/proxy"
)

const (
	// batchDelay is how long records gather before a write, and so what a crash can lose.
	batchDelay = 100 * time.Millisecond
	// maxPending is how many records may wait before Add does.
	maxPending = 4096
	// maxHurried is how many may wait with those of [Log.Hurry]. More are dropped.
	maxHurried = 8 * maxPending
)

// Log is the egress log. It is safe for concurrent use. Every query sees all
// that was added before it.
type Log struct {
	path string
	db   *sql.DB

	mu      sync.Mutex
	room    *sync.Cond // signalled when pending shrinks or the log closes
	pending []proxy.Record
	closed  bool
	hurried map[string]int // by sandbox ID

	flushing sync.Mutex // guards writer, but for its atomic
	writer   writer

	wake    chan struct{}
	stop    chan struct{}
	stopped chan struct{}
	close   func() error
}

// Open opens the log at path. retention, asked at each write, gives the number
// of records to keep; nil or a number below one keeps 100,000. The caller must
// close the log.
func Open(ctx context.Context, path string, retention func() int) (*Log, error) {
	db, err := database.Open(ctx, path, migrations())
	if err != nil {
		return nil, err
	}
	var revision int64
	if _, err = db.ExecContext(ctx, endAbandoned); err == nil {
		err = db.QueryRowContext(ctx, `SELECT coalesce(max(revision), 0) FROM records`).Scan(&revision)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the egress log %s: %w", path, err), db.Close())
	}
	l := &Log{
		path: path, db: db, hurried: map[string]int{},
		writer: writer{db: db, retention: retention, open: map[string]connection{}, trimmed: marks{}},
		wake:   make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	l.writer.written.Store(revision)
	l.room = sync.NewCond(&l.mu)
	l.close = sync.OnceValue(l.shutDown)
	go l.run()
	return l, nil
}

// Add queues a record. When the disk is behind or failing it waits rather than
// drop one. A record with the ID of an open one updates that one. After
// [Log.Close], Add does nothing.
func (l *Log) Add(record proxy.Record) {
	record = bounded(record)
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pending) >= maxPending && !l.closed && l.hurried[record.SandboxID]+l.hurried[""] == 0 {
		l.room.Wait()
	}
	if !l.closed && len(l.pending) < maxHurried {
		l.pending = append(l.pending, record)
		l.signal()
	}
}

// Hurry lets a sandbox's last records, or with no ID everyone's, into a full
// queue until done is called. A log that cannot be written must not keep a
// sandbox from being removed, or the daemon from stopping.
func (l *Log) Hurry(sandboxID string) (done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hurried[sandboxID]++
	l.room.Broadcast()
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.hurried[sandboxID]--; l.hurried[sandboxID] == 0 {
			delete(l.hurried, sandboxID)
		}
	}
}

// Observe has counted told, after each write, of the new requests and connections
// to each host. Call it before the first Add. counted must not block.
func (l *Log) Observe(counted func(HostSummary)) { l.writer.counted = counted }

// Flush writes what is queued.
func (l *Log) Flush() error { return l.flush() }

// Close writes what is queued and closes the database.
func (l *Log) Close() error { return l.close() }

func (l *Log) shutDown() error {
	close(l.stop)
	<-l.stopped
	l.mu.Lock()
	l.closed = true
	l.room.Broadcast()
	l.mu.Unlock()
	return errors.Join(l.flush(), l.db.Close())
}

func (l *Log) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Log) run() {
	defer close(l.stopped)
	failing := false
	for {
		select {
		case <-l.stop:
			return
		case <-l.wake:
		}
		if failing || len(l.queued()) < maxPending/8 {
			select {
			case <-l.stop:
				return
			case <-time.After(batchDelay):
			}
		}
		// Queries and Close meet the same failure, and report it.
		if failing = l.flush() != nil; failing {
			l.signal()
		}
	}
}

func (l *Log) queued() []proxy.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pending
}

// flush takes records off the queue only once they are written.
func (l *Log) flush() error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	batch := l.queued()
	if len(batch) == 0 {
		return nil
	}
	if err := l.writer.write(context.Background(), batch); err != nil {
		return l.explain("write", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = append([]proxy.Record(nil), l.pending[len(batch):]...)
	l.room.Broadcast()
	return nil
}

func (l *Log) explain(verb string, err error) error {
	return hint.With(fmt.Errorf("%s the egress log %s: %w", verb, l.path, err),
		"check that its disk has room; if the file is damaged, run: sbx daemon recover")
}
