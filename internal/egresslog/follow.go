package egresslog

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/sbx/sbx/proxy"
)

const (
	followPage = 1000
	// announceAfter is how long a record stays open before a follower is told,
	// so that a short connection takes one line.
	announceAfter = 2 * time.Second
)

// Follower reads the log as it grows. It reads from the disk, so a slow one
// holds up nobody and needs no closing. It is not safe for concurrent use.
type Follower struct {
	log       *Log
	sandboxID string
	revision  int64          // all up to here has been read
	lost      marks          // what was trimmed up to here is no news
	held      []proxy.Record // open, and too young to announce
}

// Follow returns a follower that begins with the records that filter selects.
func (l *Log) Follow(ctx context.Context, filter Filter) (*Follower, error) {
	f := &Follower{log: l, sandboxID: filter.SandboxID, lost: marks{}}
	if err := l.flush(); err != nil {
		return nil, err
	}
	f.revision = l.writer.written.Load()
	clauses, args := filter.clauses("revision DESC")
	first, err := queryStored(ctx, l, "SELECT min(revision) FROM (SELECT revision FROM records"+clauses+")", args,
		func(rows *sql.Rows, revision *sql.NullInt64) error { return rows.Scan(revision) })
	if err != nil {
		return nil, err
	}
	if first[0].Valid {
		f.revision = min(f.revision, first[0].Int64-1)
	}
	f.noteLosses()
	return f, nil
}

// Next waits for records and returns them, oldest first. Each comes once when
// it has ended; one that lasts also comes before that, marked open. gap says
// that retention has removed records which the follower had yet to read.
func (f *Follower) Next(ctx context.Context) (records []proxy.Record, gap bool, err error) {
	for {
		if written := f.log.writer.written.Load(); written > f.revision {
			if records, gap, err = f.read(ctx, written); err != nil {
				return nil, false, err
			}
		}
		if records = append(records, f.due()...); len(records) > 0 || gap {
			return records, gap, nil
		}
		select {
		case <-ctx.Done():
			return nil, false, context.Cause(ctx)
		case <-time.After(batchDelay / 2):
		}
	}
}

func (f *Follower) read(ctx context.Context, upTo int64) (records []proxy.Record, gap bool, err error) {
	const selection = `SELECT ` + recordColumns + ` FROM records INDEXED BY records_by_revision
		WHERE revision > ?1 AND revision <= ?2 AND ?3 IN ('', sandbox_id) ORDER BY revision LIMIT ?4`
	var last int64
	page, err := queryStored(ctx, f.log, selection, []any{f.revision, upTo, f.sandboxID, followPage},
		func(rows *sql.Rows, r *proxy.Record) error { return scanRecord(rows, r, &last) })
	if err != nil {
		return nil, false, err
	}
	gap = f.noteLosses()
	if f.revision = upTo; len(page) == followPage {
		f.revision = last
	}
	for _, record := range page {
		f.held = slices.DeleteFunc(f.held, func(held proxy.Record) bool { return held.ID == record.ID })
		if record.Open && time.Since(record.Time) < announceAfter {
			f.held = append(f.held, record)
		} else {
			records = append(records, record)
		}
	}
	return records, gap, nil
}

// noteLosses reports whether, since the last call, retention has removed records that were yet to be read.
func (f *Follower) noteLosses() (gap bool) {
	f.log.flushing.Lock()
	defer f.log.flushing.Unlock()
	for id, trimmed := range f.log.writer.trimmed {
		if (f.sandboxID == "" || f.sandboxID == id) && trimmed > max(f.revision, f.lost[id]) {
			gap, f.lost[id] = true, trimmed
		}
	}
	return gap
}

func (f *Follower) due() (records []proxy.Record) {
	f.held = slices.DeleteFunc(f.held, func(held proxy.Record) bool {
		if time.Since(held.Time) < announceAfter {
			return false
		}
		records = append(records, held)
		return true
	})
	return records
}
