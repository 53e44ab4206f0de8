package managed

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"
)

// migrations are numbered by position, so only ever append. The JSON in body is versioned with them.
var migrations = []string{`
CREATE TABLE objects (
	position INTEGER PRIMARY KEY AUTOINCREMENT,
	kind TEXT NOT NULL,
	id TEXT NOT NULL,
	parent TEXT NOT NULL,
	created_at INTEGER NOT NULL,
	body TEXT NOT NULL,
	UNIQUE (kind, id)
) STRICT;
CREATE INDEX objects_by_parent ON objects (kind, parent, position);
CREATE INDEX objects_by_kind ON objects (kind, position);
`}

// Object is what most things of the API have in common.
type Object struct {
	ID         string     `json:"id"`
	Type       string     `json:"type"`
	CreatedAt  time.Time  `json:"created_at"`
	UpdatedAt  time.Time  `json:"updated_at"`
	ArchivedAt *time.Time `json:"archived_at"`
	Metadata   Metadata   `json:"metadata"`
}

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

func newID(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:24]) }

func newObject(kind, prefix string, metadata map[string]*string) (Object, error) {
	checked, err := Metadata{}.patched(metadata)
	at := now()
	return Object{ID: newID(prefix), Type: kind, CreatedAt: at, UpdatedAt: at, Metadata: checked}, err
}

func (o Object) isArchived() bool { return o.ArchivedAt != nil }

// archive may be repeated.
func (o *Object) archive() {
	if !o.isArchived() {
		o.UpdatedAt = now()
		o.ArchivedAt = new(o.UpdatedAt)
	}
}

// checkLive refuses to change or use what is archived.
func (o Object) checkLive() error {
	if o.isArchived() {
		return &Error{Status: 400, Code: o.Type + "_archived", Message: strings.ReplaceAll(o.Type, "_", " ") + " " + o.ID + " is archived"}
	}
	return nil
}

// table holds the things of one kind, as T's JSON. T may have more than an answer shows.
type table[T any] struct {
	*Service
	// kind is stored, and names the thing in errors.
	kind string
}

// add stores a new thing. parent is the ID that it is listed under, or empty.
func (t table[T]) add(ctx context.Context, parent, id string, createdAt time.Time, value T) error {
	body, err := json.Marshal(value)
	if err == nil {
		_, err = t.db.ExecContext(context.WithoutCancel(ctx), `INSERT INTO objects (kind, id, parent, created_at, body) VALUES (?, ?, ?, ?, ?)`,
			t.kind, id, parent, createdAt.UnixMicro(), string(body))
	}
	return err
}

func (t table[T]) get(ctx context.Context, id string) (value T, err error) {
	var body []byte
	err = t.db.QueryRowContext(ctx, `SELECT body FROM objects WHERE kind = ? AND id = ?`, t.kind, id).Scan(&body)
	if errors.Is(err, sql.ErrNoRows) {
		return value, notFound(t.kind, id)
	} else if err != nil {
		return value, err
	}
	return value, json.Unmarshal(body, &value)
}

// change stores what edit makes of a thing, unless edit fails. Changes of one
// kind take turns, so edit must be quick, and must not change another of its kind.
func (t table[T]) change(ctx context.Context, id string, edit func(*T) error) (value T, err error) {
	defer t.lock(t.kind)()
	if value, err = t.get(ctx, id); err == nil {
		err = edit(&value)
	}
	if err != nil {
		return value, err
	}
	body, err := json.Marshal(value)
	if err == nil {
		_, err = t.db.ExecContext(context.WithoutCancel(ctx), `UPDATE objects SET body = ? WHERE kind = ? AND id = ?`, string(body), t.kind, id)
	}
	return value, err
}

func (t table[T]) remove(ctx context.Context, id string) error {
	_, err := t.db.ExecContext(context.WithoutCancel(ctx), `DELETE FROM objects WHERE kind = ? AND id = ?`, t.kind, id)
	return err
}

// all returns the things under a parent, or with "" all of the kind, oldest first.
func (t table[T]) all(ctx context.Context, parent string) (values []T, err error) {
	err = t.scan(ctx, parent, Paging{Ascending: true}, func(_ int64, value T) bool {
		values = append(values, value)
		return true
	})
	return values, err
}

// scan goes on from the paging's cursor, in its direction, until each returns false.
func (t table[T]) scan(ctx context.Context, parent string, p Paging, each func(position int64, value T) bool) error {
	query, args := `SELECT position, body FROM objects WHERE kind = ? AND created_at BETWEEN ? AND ?`, []any{t.kind, p.from(), p.until()}
	if parent != "" {
		query, args = query+` AND parent = ?`, append(args, parent)
	}
	switch forward := p.Ascending != p.Backward; {
	case forward:
		query, args = query+` AND position > ? ORDER BY position`, append(args, p.After)
	case p.After > 0:
		query, args = query+` AND position < ? ORDER BY position DESC`, append(args, p.After)
	default:
		query += ` ORDER BY position DESC`
	}
	rows, err := t.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var position int64
		var body []byte
		var value T
		if err := errors.Join(rows.Scan(&position, &body), json.Unmarshal(body, &value)); err != nil {
			return err
		}
		if !each(position, value) {
			return nil
		}
	}
	return rows.Err()
}
