package timeline

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// ageEvery keeps a busy timeline from noting an expiry at every write.
const ageEvery = time.Hour

// Retention says what to keep of each class of record. Zero sets no limit.
type Retention struct{ Records, Days int }

// trim removes only the oldest of a lane, and notes that in the same lane.
func (s *store) trim(ctx context.Context, tx *sql.Tx, keep Retention) error {
	now := time.Now().Round(0)
	byAge := keep.Days > 0 && now.Sub(s.agedAt) >= ageEvery
	if byAge {
		s.agedAt = now
	}
	for l := range lanes {
		// A tenth goes at a time, so that a full lane is not trimmed at every write.
		if keep.Records > 0 && s.held[l] > keep.Records+keep.Records/10+1 {
			if err := s.cut(ctx, tx, l, `ORDER BY id DESC LIMIT 1 OFFSET ?2`, keep.Records); err != nil {
				return err
			}
		}
		if byAge {
			const beforeFirstYoung = `AND id < coalesce((SELECT id FROM records WHERE lane = ?1 AND time >= ?2 ORDER BY id LIMIT 1), 1 << 62) ORDER BY id DESC LIMIT 1`
			if err := s.cut(ctx, tx, l, beforeFirstYoung, now.AddDate(0, 0, -keep.Days).UnixNano()); err != nil {
				return err
			}
		}
	}
	return nil
}

// cut removes a lane's records up to the one that last selects.
func (s *store) cut(ctx context.Context, tx *sql.Tx, l lane, last string, arg any) error {
	var through mark
	err := tx.QueryRowContext(ctx, `SELECT id, hash FROM records WHERE lane = ?1 `+last, l, arg).Scan(&through.ID, &through.Hash)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	result, err := tx.ExecContext(ctx, `DELETE FROM records WHERE lane = ? AND id <= ?`, l, through.ID)
	if err != nil {
		return err
	}
	removed, err := result.RowsAffected()
	if err != nil {
		return err
	}
	s.ends.Cuts[l] = through
	s.held[l] -= int(removed)
	return s.insert(ctx, tx, []row{note(l, "expired", fmt.Sprintf("retention removed the %s up to record %d", l, through.ID), removed)})
}
