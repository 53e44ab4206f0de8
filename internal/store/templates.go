package store

import (
	"context"
	"encoding/json"

	"github.com/sbx/sbx/sandbox/docker"
)

// Template is an image's name that this home put in an engine. Labels cannot
// say that, since every image built on a template inherits them.
type Template struct {
	Endpoint docker.Endpoint `json:"endpoint"`
	EngineID string          `json:"engine_id"`
	// Reference is the home's for as long as it names ImageID.
	Reference string `json:"reference"`
	ImageID   string `json:"image_id"`
}

// PutTemplate stores a template, in place of one of that name in that engine.
func (s *Store) PutTemplate(ctx context.Context, t Template) error {
	body, err := json.Marshal(t)
	if err == nil {
		_, err = s.db.ExecContext(ctx, `INSERT OR REPLACE INTO templates VALUES (?, ?, ?)`, t.EngineID, t.Reference, string(body))
	}
	return err
}

// DeleteTemplate forgets a template, if it is known.
func (s *Store) DeleteTemplate(ctx context.Context, engineID, reference string) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM templates WHERE engine_id = ? AND reference = ?`, engineID, reference)
	return err
}

// Templates returns the templates of every engine.
func (s *Store) Templates(ctx context.Context) (templates []Template, err error) {
	rows, err := s.db.QueryContext(ctx, `SELECT body FROM templates ORDER BY reference`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var body []byte
		var t Template
		if err := rows.Scan(&body); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(body, &t); err != nil {
			return nil, err
		}
		templates = append(templates, t)
	}
	return templates, rows.Err()
}
