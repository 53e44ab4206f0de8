package timeline

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx/sbx/internal/database"
)

const (
	columns = `id, lane, time, actor, sandbox, sandbox_id, kind, action, subject, detail, count, links, hash`
	// unanchored is the action of the record that says that the anchor was gone.
	unanchored = "unanchored"
)

func migrations() []string {
	return []string{`
CREATE TABLE records (
	id         INTEGER PRIMARY KEY,
	lane       INTEGER NOT NULL,
	time       INTEGER NOT NULL,
	actor      TEXT NOT NULL,
	sandbox    TEXT NOT NULL,
	sandbox_id TEXT NOT NULL,
	kind       TEXT NOT NULL,
	action     TEXT NOT NULL,
	subject    TEXT NOT NULL,
	detail     TEXT NOT NULL,
	count      INTEGER NOT NULL,
	links      BLOB NOT NULL,
	hash       TEXT NOT NULL
) STRICT;
CREATE INDEX records_by_lane ON records (lane);
`}
}

// Database is the file, in a timeline's folder, that holds the records.
func Database(folder string) string { return filepath.Join(folder, "records.db") }

func anchorFile(folder string) string { return filepath.Join(folder, "anchor.json") }

// store is the database and its anchor. One goroutine at a time may write.
type store struct {
	db         *sql.DB
	file       os.FileInfo
	anchorPath string
	// ends comes from the anchor and never from the database, so that a cut stays evident.
	ends ends
	held [lanes]int
	// notes are what opening found, and go in with the next write.
	notes   []row
	agedAt  time.Time
	written bool
}

func openStore(ctx context.Context, folder string) (*store, error) {
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	db, err := database.Open(ctx, Database(folder), migrations())
	if err != nil {
		return nil, err
	}
	s := &store{db: db, anchorPath: anchorFile(folder)}
	if s.file, err = os.Stat(Database(folder)); err == nil {
		err = s.load(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *store) load(ctx context.Context) error {
	for l := range lanes {
		if err := s.db.QueryRowContext(ctx, `SELECT count(*) FROM records WHERE lane = ?`, l).Scan(&s.held[l]); err != nil {
			return err
		}
	}
	found, err := readAnchor(s.anchorPath)
	if err != nil {
		return err
	}
	if found == nil {
		return s.anchorAnew(ctx)
	}
	if found.Open {
		s.notes = append(s.notes, note(controlLane, "interrupted", "the last daemon ended without closing the timeline, so its final records may be missing", 0))
	}
	if s.ends = found.ends; found.Next == nil {
		return nil
	}
	var committed bool
	err = s.db.QueryRowContext(ctx, `SELECT count(*) FROM records WHERE id = ? AND hash = ?`, found.Next.Last.ID, found.Next.Last.Hash).Scan(&committed)
	if committed {
		s.ends = *found.Next
	}
	return err
}

// anchorAnew takes the database at its word, and says so in it.
func (s *store) anchorAnew(ctx context.Context) error {
	var seen [lanes]bool
	err := scan(ctx, s.db, `ORDER BY id`, nil, func(r row) {
		if s.ends.Last = (mark{r.ID, r.Hash}); r.lane < 0 || r.lane >= lanes {
			return
		}
		if before := unpack(r.links)[r.lane]; !seen[r.lane] && before != "" {
			s.ends.Cuts[r.lane] = mark{r.ID - 1, before}
		}
		seen[r.lane], s.ends.Heads[r.lane] = true, r.Hash
	})
	if s.ends.Last.ID != 0 {
		s.notes = append(s.notes, note(controlLane, unanchored, "the anchor was missing or damaged, so a cut made before now would not show", 0))
	}
	return err
}

// note is a record about the timeline itself.
func note(l lane, action, detail string, count int64) row {
	return row{lane: l, Record: Record{Time: time.Now(), Actor: "daemon", Kind: Audit, Action: action, Subject: "timeline", Detail: detail, Count: count}}
}

// write stores all of a batch or none. The anchor names the outcome before the
// commit, so a crash at any point leaves a chain that verifies.
func (s *store) write(ctx context.Context, batch []row, keep Retention) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	next := *s
	next.notes, next.written = nil, true
	if err := next.insert(ctx, tx, append(s.notes[:len(s.notes):len(s.notes)], batch...)); err != nil {
		return err
	}
	if err := next.trim(ctx, tx, keep); err != nil || next.ends == s.ends {
		return err
	}
	if err := (anchor{ends: s.ends, Next: &next.ends, Open: true}).write(s.anchorPath); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	s.ends, s.held, s.notes, s.agedAt, s.written = next.ends, next.held, nil, next.agedAt, true
	_ = anchor{ends: s.ends, Open: true}.write(s.anchorPath) // the one before also fits
	return nil
}

func (s *store) insert(ctx context.Context, tx *sql.Tx, batch []row) error {
	var id int64 // a record that somebody else put in must not block the next
	if err := tx.QueryRowContext(ctx, `SELECT max(coalesce(max(id), 0), ?) FROM records`, s.ends.Last.ID).Scan(&id); err != nil {
		return err
	}
	insert, err := tx.PrepareContext(ctx, `INSERT INTO records (`+columns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	defer func() { _ = insert.Close() }()
	for _, r := range batch {
		id++
		r.ID, r.links = id, s.ends.Heads.pack()
		r.Hash = r.digest()
		if _, err := insert.ExecContext(ctx, r.ID, r.lane, r.Time.UnixNano(), r.Actor, r.Sandbox, r.SandboxID, r.Kind, r.Action, r.Subject, r.Detail, r.Count, r.links, r.Hash); err != nil {
			return err
		}
		s.ends.Last, s.ends.Heads[r.lane] = mark{r.ID, r.Hash}, r.Hash
		s.held[r.lane]++
	}
	return nil
}

// close leaves the anchor marked as open unless everything was written.
func (s *store) close(complete bool) (err error) {
	if s.written && complete {
		err = anchor{ends: s.ends}.write(s.anchorPath)
	}
	return errors.Join(err, s.db.Close())
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func scan(ctx context.Context, db querier, clauses string, args []any, visit func(row)) error {
	rows, err := db.QueryContext(ctx, `SELECT `+columns+` FROM records `+clauses, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var r row
		var at int64
		if err := rows.Scan(&r.ID, &r.lane, &at, &r.Actor, &r.Sandbox, &r.SandboxID, &r.Kind, &r.Action, &r.Subject, &r.Detail, &r.Count, &r.links, &r.Hash); err != nil {
			return err
		}
		r.Time = time.Unix(0, at).UTC()
		visit(r)
	}
	return rows.Err()
}
