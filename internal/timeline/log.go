package timeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
)

const (
	// batchDelay is how long records gather before a write, and so what a crash can lose.
	batchDelay = 250 * time.Millisecond
	retryDelay = 2 * time.Second
	// backlogBytes is the size of a write past which it asks for room first.
	backlogBytes = 256 << 10
)

// Options describe a timeline. The functions are called in the background.
type Options struct {
	// Folder is made at the first use, in one that must exist.
	Folder    string
	Retention func() Retention
	// Secrets returns the values to keep out of commands and calls. After an
	// error, their arguments are withheld.
	Secrets func() ([]string, error)
	// HasRoom, if set, can hold back a backlog, which would take all that is freed on a full disk.
	HasRoom func(bytes uint64) bool
	// Wrote follows each write, and Failed the first of a run of failures.
	Wrote  func()
	Failed func(error)
}

// Log is a timeline. It is safe for concurrent use.
type Log struct {
	options Options
	queue   queue

	cleaning sync.Mutex // guards ready
	// ready holds what is free of secrets, until it is written.
	ready []queued

	writing sync.Mutex // guards store and closed
	store   *store
	closed  bool

	wake, stop, stopped chan struct{}
}

// New touches no file yet. The caller must close the log, once.
func New(options Options) *Log {
	l := &Log{options: options, wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{})}
	for _, draft := range atomicfile.Drafts(options.Folder) {
		_ = os.Remove(draft) // a killed daemon left it, and the next one tries again
	}
	go l.run()
	return l
}

// Add queues a record, and never waits for the disk. What a full queue
// refuses is counted in a later record. A nil log takes nothing.
func (l *Log) Add(record Record) {
	if l != nil {
		l.queue.add(record)
		l.signal()
	}
}

// Fold is Add for a record that stands for Count like things. Those of one
// sandbox, subject and action within a short time become one.
func (l *Log) Fold(record Record) {
	l.queue.fold(record)
	l.signal()
}

func (l *Log) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Scrub takes the secrets out of what is queued. Call it before one is forgotten.
func (l *Log) Scrub() {
	if l != nil {
		l.prepare(false)
	}
}

// prepare returns all that is ready to be written.
func (l *Log) prepare(allFolds bool) []queued {
	l.cleaning.Lock()
	defer l.cleaning.Unlock()
	fresh := l.queue.take(allFolds)
	clean(fresh, l.options.Secrets)
	slices.SortStableFunc(fresh, func(a, b queued) int { return a.Time.Compare(b.Time) })
	l.ready = append(l.ready, fresh...)
	return l.ready
}

// Flush writes all that was added before it.
func (l *Log) Flush() error { return l.flush(true) }

func (l *Log) flush(all bool) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	batch, lost := l.prepare(all), l.queue.losses()
	var rows []row
	var size uint64
	for _, next := range batch {
		rows = append(rows, next.row)
		size += 2 * uint64(recordOverhead+len(next.Subject)+len(next.Detail)) // once in SQLite's log, and once in its file
	}
	if size > backlogBytes && l.options.HasRoom != nil && !l.options.HasRoom(size) {
		return l.explain("write", errors.New("the disk is all but full"))
	}
	for i, count := range lost {
		if count > 0 {
			rows = append(rows, note(lane(i), "lost", lane(i).String()+" were not recorded, because they came too fast or the disk failed", count))
		}
	}
	if len(rows) == 0 && !all {
		return nil
	}
	if err := l.open(); err != nil {
		return l.explain("open", err)
	}
	before := l.store.ends.Last
	if err := l.store.write(context.Background(), rows, l.options.Retention()); err != nil {
		return l.explain("write", err)
	}
	l.queue.release(batch, lost)
	l.cleaning.Lock()
	l.ready = append([]queued(nil), l.ready[len(batch):]...)
	l.cleaning.Unlock()
	if l.store.ends.Last != before {
		l.options.Wrote()
	}
	return nil
}

func (l *Log) open() (err error) {
	if l.closed {
		return errors.New("the daemon is stopping")
	}
	if l.store == nil {
		l.store, err = openStore(context.Background(), l.options.Folder)
	}
	return err
}

func (l *Log) run() {
	defer close(l.stopped)
	for delay := batchDelay; ; {
		select {
		case <-l.stop:
			return
		case <-l.wake:
		}
		select {
		case <-l.stop:
			return
		case <-time.After(delay):
		}
		err := l.flush(false)
		if err != nil && delay != retryDelay {
			l.options.Failed(err)
		}
		if delay = batchDelay; err != nil {
			delay = retryDelay
		}
		if !l.queue.isEmpty() {
			l.signal()
		}
	}
}

// Close writes what is queued.
func (l *Log) Close() (err error) {
	close(l.stop)
	<-l.stopped
	if !l.queue.isEmpty() {
		err = l.Flush()
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.closed = true; l.store != nil {
		err = errors.Join(err, l.store.close(err == nil))
	}
	return err
}

func (l *Log) explain(verb string, err error) error {
	if err = fmt.Errorf("%s the audit timeline in %s: %w", verb, l.options.Folder, err); hint.Of(err) != "" {
		return err
	}
	return hint.With(err, "check that its disk has room; if the file is damaged, run: sbx daemon recover")
}
