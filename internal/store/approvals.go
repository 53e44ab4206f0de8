package store

import (
	"context"
	"database/sql"
	"time"
)

// Approval is a question that waits for the user. It is deleted with its sandbox.
type Approval struct {
	ID, SandboxID string
	// Kind says how to read Subject, such as "network" for a host:port. A
	// sandbox has one approval for each kind and subject.
	Kind, Subject string
	CreatedAt     time.Time
}

// Approvals returns all approvals, oldest first.
func (s *Store) Approvals(ctx context.Context) ([]Approval, error) {
	rows, err := s.db.QueryContext(ctx, `SELECT id, sandbox_id, kind, subject, created_at FROM approvals ORDER BY rowid`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var approvals []Approval
	for rows.Next() {
		var approval Approval
		var created int64
		if err := rows.Scan(&approval.ID, &approval.SandboxID, &approval.Kind, &approval.Subject, &created); err != nil {
			return nil, err
		}
		approval.CreatedAt = time.Unix(created, 0).UTC()
		approvals = append(approvals, approval)
	}
	return approvals, rows.Err()
}

// AddApproval stores an approval, unless its sandbox is gone.
func (s *Store) AddApproval(ctx context.Context, a Approval) error {
	_, err := s.db.ExecContext(ctx, `INSERT INTO approvals SELECT ?, id, ?, ?, ? FROM sandboxes WHERE id = ?`,
		a.ID, a.Kind, a.Subject, a.CreatedAt.Unix(), a.SandboxID)
	return err
}

// DeleteApprovals deletes all of these or none.
func (s *Store) DeleteApprovals(ctx context.Context, ids []string) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		for _, id := range ids {
			if _, err := tx.ExecContext(ctx, `DELETE FROM approvals WHERE id = ?`, id); err != nil {
				return err
			}
		}
		return nil
	})
}
