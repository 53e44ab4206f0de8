package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/sbx/sbx/policy"
)

const presetFact = "policy-preset"

// Rule is one of the user's rules.
type Rule struct {
	policy.Rule
	// SandboxID is empty for a rule that applies to every sandbox.
	SandboxID string
	// Approved marks a rule that was made by answering an [Approval].
	Approved bool
}

// Policy is the user's rules, in the order they were added. Kits' rules are in
// each sandbox's plan.
type Policy struct {
	Preset string
	Rules  []Rule
}

// Policy returns the stored policy.
func (s *Store) Policy(ctx context.Context) (Policy, error) {
	preset, err := s.fact(ctx, presetFact)
	if err != nil {
		return Policy{}, err
	}
	rows, err := s.db.QueryContext(ctx, `SELECT coalesce(sandbox_id, ''), rule, approved FROM rules ORDER BY position`)
	if err != nil {
		return Policy{}, err
	}
	defer rows.Close()
	stored := Policy{Preset: preset}
	for rows.Next() {
		var rule Rule
		var text []byte
		if err := rows.Scan(&rule.SandboxID, &text, &rule.Approved); err != nil {
			return Policy{}, err
		}
		if err := json.Unmarshal(text, &rule.Rule); err != nil {
			return Policy{}, fmt.Errorf("a stored rule is damaged: %w", err)
		}
		stored.Rules = append(stored.Rules, rule)
	}
	return stored, rows.Err()
}

// SetPolicy replaces the stored policy, whole or not at all.
func (s *Store) SetPolicy(ctx context.Context, updated Policy) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT OR REPLACE INTO facts VALUES (?, ?)`, presetFact, updated.Preset); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM rules`); err != nil {
			return err
		}
		// A sandbox may have been removed since its rules were read.
		insert, err := tx.PrepareContext(ctx, `INSERT INTO rules (sandbox_id, rule, approved) SELECT nullif(?1, ''), ?2, ?3
			WHERE ?1 = '' OR EXISTS (SELECT 1 FROM sandboxes WHERE id = ?1 AND phase != 'removing')`)
		if err != nil {
			return err
		}
		defer insert.Close()
		for _, rule := range updated.Rules {
			text, err := json.Marshal(rule.Rule)
			if err != nil {
				return err
			}
			if _, err := insert.ExecContext(ctx, rule.SandboxID, string(text), rule.Approved); err != nil {
				return err
			}
		}
		return nil
	})
}
