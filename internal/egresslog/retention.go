package egresslog

import (
	"context"
	"database/sql"
)

// holdings counts each sandbox's stored records.
type holdings map[string]int

// marks holds a revision for each sandbox.
type marks map[string]int64

// count returns what the records that match a condition hold, and their last revisions.
func count(ctx context.Context, tx *sql.Tx, columns, condition string, args ...any) (held holdings, last marks, err error) {
	rows, err := tx.QueryContext(ctx, `SELECT sandbox_id, count(*), `+columns+` FROM records `+condition, args...)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	for held, last = (holdings{}), (marks{}); rows.Next(); {
		var id string
		var records int
		var revision int64
		if err := rows.Scan(&id, &records, &revision); err != nil {
			return nil, nil, err
		}
		held[id], last[id] = records, revision
	}
	return held, last, rows.Err()
}

func countAll(ctx context.Context, tx *sql.Tx) (holdings, error) {
	held, _, err := count(ctx, tx, "0", `GROUP BY sandbox_id`)
	return held, err
}

// trim deletes the oldest records beyond keep. A sandbox with more than half
// of them loses its own first, so that a flood cannot erase the others' past.
func (w *writer) trim(ctx context.Context, tx *sql.Tx, held holdings, keep int) error {
	excess := -keep
	for _, records := range held {
		excess += records
	}
	for id, records := range held {
		if own := min(excess, records-(keep+1)/2); own > 0 {
			if err := w.deleteOldest(ctx, tx, held, own, "WHERE sandbox_id = ?", id); err != nil {
				return err
			}
			excess -= own
		}
	}
	if excess <= 0 {
		return nil
	}
	return w.deleteOldest(ctx, tx, held, excess, "NOT INDEXED WHERE ?", true)
}

func (w *writer) deleteOldest(ctx context.Context, tx *sql.Tx, held holdings, records int, among string, arg any) error {
	var upTo int64
	if err := tx.QueryRowContext(ctx, `SELECT sequence FROM records `+among+` ORDER BY sequence LIMIT 1 OFFSET ?`, arg, records-1).Scan(&upTo); err != nil {
		return err
	}
	among += ` AND sequence <= ?`
	// The plus keeps SQLite from walking the whole index of revisions.
	gone, last, err := count(ctx, tx, "max(+revision)", among+` GROUP BY sandbox_id`, arg, upTo)
	if err != nil {
		return err
	}
	for id, records := range gone {
		if held[id] -= records; held[id] == 0 {
			delete(held, id)
		}
		w.trimmed[id] = max(last[id], w.trimmed[id])
	}
	_, err = tx.ExecContext(ctx, `DELETE FROM records `+among, arg, upTo)
	return err
}
