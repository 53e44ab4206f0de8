// Package envstate remembers which plans of environments the user has approved,
// and which project each sandbox came from.
package envstate

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/version"
)

const (
	formatVersion = 1
	// keptApprovals is enough for a project's branches and arguments.
	keptApprovals = 32
)

// Store is the records of one home. A damaged one counts as missing, which approves nothing.
type Store struct {
	Home home.Home
	// Daemon is the URL of a shared daemon, whose sandboxes may have the names of the home's own.
	Daemon string
}

type approvals struct {
	Version int      `json:"version"`
	Project string   `json:"project"`
	Digests []string `json:"digests"`
}

// Origin is what a sandbox was created from.
type Origin struct {
	Version   int    `json:"version"`
	SandboxID string `json:"sandbox_id"`
	Project   string `json:"project"`
	// Parts holds a digest for each part of the environment.
	Parts map[string]string `json:"parts"`
}

func (s Store) path(kind, key string) string {
	return filepath.Join(s.Home.EnvironmentsFolder(), fmt.Sprintf("%s-%.16x.json", kind, sha256.Sum256([]byte(key))))
}

func (s Store) originPath(name string) string {
	if s.Daemon != "" {
		name = s.Daemon + "/" + name
	}
	return s.path("sandbox", name)
}

// IsApproved reports whether the user has approved this plan of the project.
func (s Store) IsApproved(project, digest string) (bool, error) {
	stored, err := read[approvals](s.path("approvals", project))
	return slices.Contains(stored.Digests, digest), err
}

// Approve records plans, and forgets the oldest.
func (s Store) Approve(project string, digests ...string) error {
	path := s.path("approvals", project)
	stored, err := read[approvals](path)
	if err != nil {
		return err
	}
	all := append(slices.DeleteFunc(stored.Digests, func(old string) bool { return slices.Contains(digests, old) }), digests...)
	return s.write(path, approvals{formatVersion, project, all[max(0, len(all)-keptApprovals):]})
}

// Origin returns nil for a sandbox that no environment made.
func (s Store) Origin(name, id string) (*Origin, error) {
	origin, err := read[Origin](s.originPath(name))
	if err != nil || origin.SandboxID != id {
		return nil, err
	}
	return &origin, nil
}

// SetOrigin replaces the record of any earlier sandbox with that name.
func (s Store) SetOrigin(name string, origin Origin) error {
	origin.Version = formatVersion
	return s.write(s.originPath(name), origin)
}

// DropOrigin cannot fail, since a record that stays matches no other sandbox.
func (s Store) DropOrigin(name string) { _ = os.Remove(s.originPath(name)) }

func read[T any](path string) (value T, err error) {
	data, err := atomicfile.Read(path)
	if err != nil {
		return value, err
	}
	var header struct{ Version int }
	var parsed T
	if _ = json.Unmarshal(data, &header); header.Version == formatVersion && json.Unmarshal(data, &parsed) == nil {
		return parsed, nil
	}
	return value, version.CheckFormat(path, header.Version, formatVersion)
}

func (s Store) write(path string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		err = s.Home.Ensure()
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data, 0o600)
}
