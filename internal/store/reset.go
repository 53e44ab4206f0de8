package store

import "context"

// Reset forgets the rules, consents, events and every fact but one. What is
// left of sandboxes and templates stays on record, so it can still be removed.
func (s *Store) Reset(ctx context.Context, keptFact string) error {
	if _, err := s.db.ExecContext(ctx, `DELETE FROM facts WHERE name != ?`, keptFact); err != nil {
		return err
	}
	// Without VACUUM, the CA's key would stay in the file's free pages.
	_, err := s.db.ExecContext(ctx, `DELETE FROM rules; DELETE FROM approvals; DELETE FROM consents; DELETE FROM events; VACUUM`)
	return err
}
