package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/sbx/sbx/internal/event"
)

const (
	keptEvents = 10_000
	eventBatch = 500
)

// AddEvent gives an event its ID and stores it, in place of the oldest if need be.
func (s *Store) AddEvent(ctx context.Context, e event.Event) error {
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return s.transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO events (at, body) VALUES (?, ?)`, e.Time.UnixMilli(), string(body)); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM events WHERE id <= last_insert_rowid() - ?`, keptEvents)
		return err
	})
}

// Events returns the next few events that follow an ID and are not older than since.
func (s *Store) Events(ctx context.Context, after int64, since time.Time) (events []event.Event, err error) {
	rows, err := s.db.QueryContext(ctx, `SELECT id, body FROM events WHERE id > ? AND at >= ? ORDER BY id LIMIT ?`, after, since.UnixMilli(), eventBatch)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var id int64
		var body []byte
		if err := rows.Scan(&id, &body); err != nil {
			return nil, err
		}
		var e event.Event
		if err := json.Unmarshal(body, &e); err != nil {
			return nil, err
		}
		e.ID = id
		events = append(events, e)
	}
	return events, rows.Err()
}
