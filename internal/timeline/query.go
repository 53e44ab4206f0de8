package timeline

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"
)

const pageSize = 500

// Query selects records.
type Query struct {
	// Sandbox is an ID, or a name, which takes in every sandbox that has had it.
	Sandbox string
	Since   time.Time
	// After is the ID of the last record that the caller has.
	After int64
	// Tail, if above zero, leaves only so many of the latest.
	Tail int
}

// Read gives visit the written records that match, oldest first; [Log.Flush]
// writes the rest. It returns the query that goes on from there.
func (l *Log) Read(ctx context.Context, q Query, visit func(Record) error) (Query, error) {
	l.writing.Lock()
	err := l.open()
	s := l.store
	l.writing.Unlock()
	var last int64 // a reader must reach an end, however fast records come
	if err == nil {
		err = s.db.QueryRowContext(ctx, `SELECT coalesce(max(id), 0) FROM records`).Scan(&last)
	}
	if err != nil {
		return q, l.explain("read", err)
	}
	const matching = `WHERE id > ?1 AND id <= ?2 AND time >= ?3 AND ?4 IN ('', sandbox, sandbox_id) `
	since := nanoseconds(q.Since)
	if q.Tail > 0 {
		err := s.db.QueryRowContext(ctx, `SELECT id FROM records `+matching+`ORDER BY id DESC LIMIT 1 OFFSET ?5`, q.After, last, since, q.Sandbox, q.Tail).Scan(&q.After)
		if q.Tail = 0; err != nil && !errors.Is(err, sql.ErrNoRows) {
			return q, l.explain("read", err)
		}
	}
	for { // in pages, so that a stalled reader holds nothing open
		var page []Record
		if err := scan(ctx, s.db, matching+`ORDER BY id LIMIT ?5`, []any{q.After, last, since, q.Sandbox, pageSize}, func(r row) { page = append(page, r.Record) }); err != nil {
			return q, l.explain("read", err)
		}
		for _, record := range page {
			if err := visit(record); err != nil {
				return q, err
			}
			q.After = record.ID
		}
		if len(page) < pageSize {
			q.After = max(q.After, last)
			return q, nil
		}
	}
}

// nanoseconds is UnixNano for any year.
func nanoseconds(t time.Time) int64 {
	if t.After(time.Unix(0, math.MaxInt64)) {
		return math.MaxInt64
	}
	if t.Before(time.Unix(0, 0)) {
		return math.MinInt64
	}
	return t.UnixNano()
}
