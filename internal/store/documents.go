package store

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/sbx/sbx/internal/version"
)

const documentVersion = 1

type document struct {
	Version int `json:"version"`
	Value   any `json:"value"`
}

// Document reads what [Store.SetDocument] stored. It leaves value alone if that is nothing.
func (s *Store) Document(ctx context.Context, name string, value any) error {
	text, err := s.fact(ctx, name)
	if err != nil || text == "" {
		return err
	}
	stored := document{Value: value}
	err = json.Unmarshal([]byte(text), &stored) // which finds the version in any shape
	return cmp.Or(version.CheckFormat(s.path, stored.Version, documentVersion), err)
}

// SetDocument stores a small value whole, as JSON.
func (s *Store) SetDocument(ctx context.Context, name string, value any) error {
	text, err := json.Marshal(document{documentVersion, value})
	if err == nil {
		_, err = s.db.ExecContext(context.WithoutCancel(ctx), `INSERT OR REPLACE INTO facts VALUES (?, ?)`, name, string(text))
	}
	return err
}
