package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// Phase is the journal of a sandbox's row. It is written before the work that
// it names, so whatever is not ready after a crash can be cleared away.
type Phase string

// The phases of a sandbox. One that is removing no longer holds its name.
const (
	Creating Phase = "creating"
	Ready    Phase = "ready"
	Removing Phase = "removing"
)

// Sandbox is a stored sandbox.
type Sandbox struct {
	Phase      Phase     `json:"-"`
	LastUsedAt time.Time `json:"-"`

	Config    sandbox.Config   `json:"config"`
	Target    placement.Target `json:"endpoint"`
	EngineID  string           `json:"engine_id"`
	CreatedAt time.Time        `json:"created_at"`
	// StoppedAt is zero until someone has asked, and again after each start.
	StoppedAt time.Time `json:"stopped_at,omitzero"`
	// Unpruned says that a replacement of the container began, and that
	// containers other than Config's may be left.
	Unpruned bool `json:"unpruned,omitempty"`
	Detached bool `json:"detached,omitempty"`
	// Ephemeral says to remove the sandbox once it has neither a client nor an agent.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// Key names the API key or the session that made it, and is empty for the owner's.
	Key string `json:"key,omitempty"`
	// HeadlessAgents are the processes to stop if their clients are lost.
	HeadlessAgents []string `json:"headless_agents,omitempty"`
	// Docker is the user's choice of an engine inside, if there was one.
	Docker *bool `json:"docker,omitempty"`
	// Template, CPUs, MemoryBytes and GPU are the user's choices, where there were any.
	Template    string  `json:"template,omitempty"`
	CPUs        float64 `json:"cpus,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	GPU         bool    `json:"gpu,omitempty"`
	// ImageDigests name the image that it was made from, in registries.
	ImageDigests []string `json:"image_digests,omitempty"`
	// MaxTokens, unless 0, is its budget.
	MaxTokens int64 `json:"max_tokens,omitempty"`
	// OwnersMaxTokens is the budget that the owner last set, which no API key can pass.
	OwnersMaxTokens int64 `json:"owners_max_tokens,omitempty"`
	// Lifetime is nil unless the sandbox ends by itself. It is replaced, never edited.
	Lifetime *api.Lifetime `json:"lifetime,omitempty"`
	Buckets  []api.Bucket  `json:"buckets,omitempty"`
	// Run is the group of what the sandbox now writes to its Memory.
	Memory   []memory.Attachment `json:"memory,omitempty"`
	Run      string              `json:"run,omitempty"`
	Remember bool                `json:"remember,omitempty"`
	MCP      api.MCPChoice       `json:"mcp,omitzero"`
	Session  SessionTies         `json:"session,omitzero"`
}

// SessionTies is what a session adds to its sandbox.
type SessionTies struct {
	// Confined leaves out the user's global allow rules.
	Confined bool `json:"confined,omitempty"`
	// SecretScopes hold custom secrets that come between the sandbox's own and the global ones.
	SecretScopes []string `json:"secret_scopes,omitempty"`
	// Deployment is the ID of the one that began the session, if one did.
	Deployment string `json:"deployment,omitempty"`
}

func encode(record Sandbox, kits []kit.Source) (definition, sources string, err error) {
	first, err := json.Marshal(record)
	if err != nil {
		return "", "", err
	}
	second, err := json.Marshal(kits)
	return string(first), string(second), err
}

// AddSandbox stores a new sandbox with the bytes of its kits.
func (s *Store) AddSandbox(ctx context.Context, record Sandbox, kits []kit.Source) error {
	definition, sources, err := encode(record, kits)
	if err != nil {
		return err
	}
	instance := record.Config.Instance
	_, err = s.db.ExecContext(ctx, `INSERT INTO sandboxes VALUES (?, ?, ?, ?, ?, ?)`,
		instance.ID, instance.Name, string(record.Phase), record.LastUsedAt.UnixMilli(), definition, sources)
	return err
}

// UpdateSandbox replaces a sandbox's record, and its kits unless they are nil.
// It does nothing once the sandbox's removal has begun.
func (s *Store) UpdateSandbox(ctx context.Context, record Sandbox, kits []kit.Source) error {
	definition, sources, err := encode(record, kits)
	if err != nil {
		return err
	}
	_, err = s.db.ExecContext(ctx, `UPDATE sandboxes SET phase = ?, definition = ?, kits = coalesce(nullif(?, 'null'), kits) WHERE id = ? AND phase != ?`,
		string(record.Phase), definition, sources, record.Config.Instance.ID, string(Removing))
	return err
}

// TouchSandbox records when a sandbox was last used.
func (s *Store) TouchSandbox(ctx context.Context, id string, at time.Time) error {
	_, err := s.db.ExecContext(ctx, `UPDATE sandboxes SET last_used_at = max(last_used_at, ?) WHERE id = ?`, at.UnixMilli(), id)
	return err
}

// BeginRemoval frees a sandbox's name and deletes its rules.
func (s *Store) BeginRemoval(ctx context.Context, id string) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM rules WHERE sandbox_id = ?`, id); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `UPDATE sandboxes SET phase = ? WHERE id = ?`, string(Removing), id)
		return err
	})
}

// FinishRemoval forgets a sandbox of which nothing is left.
func (s *Store) FinishRemoval(ctx context.Context, id string) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM sandboxes WHERE id = ?`, id)
	return err
}

// Sandboxes returns the sandboxes in a phase.
func (s *Store) Sandboxes(ctx context.Context, phase Phase) ([]Sandbox, error) {
	rows, err := s.db.QueryContext(ctx, `SELECT name, last_used_at, definition FROM sandboxes WHERE phase = ? ORDER BY name`, string(phase))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []Sandbox
	for rows.Next() {
		var name string
		var lastUsed int64
		var definition []byte
		if err := rows.Scan(&name, &lastUsed, &definition); err != nil {
			return nil, err
		}
		record := Sandbox{Phase: phase, LastUsedAt: time.UnixMilli(lastUsed)}
		if err := json.Unmarshal(definition, &record); err != nil {
			return nil, fmt.Errorf("the record of sandbox %s is damaged: %w", name, err)
		}
		records = append(records, record)
	}
	return records, rows.Err()
}

// Kits returns the bytes that a sandbox was made from.
func (s *Store) Kits(ctx context.Context, id string) (kits []kit.Source, err error) {
	var sources []byte
	if err := s.db.QueryRowContext(ctx, `SELECT kits FROM sandboxes WHERE id = ?`, id).Scan(&sources); err != nil {
		return nil, err
	}
	return kits, json.Unmarshal(sources, &kits)
}
