// Package snapshot keeps saved sandboxes as trees of files, cut into chunks that
// are named by their content, so that all snapshots share what they have in
// common. Start with [NewStore]. docs/snapshots.md describes the format.
package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/version"
)

// Version is that of a [Root] with all that it leads to, and of an [Info]'s file.
const Version = 1

// Errors for callers to branch on.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	ErrDamaged  = errors.New("the snapshot is damaged")
	ErrTooLarge = errors.New("the files are too large")
)

// Info is what one home knows of a snapshot. None of it travels.
type Info struct {
	Name string `json:"name"`
	// Digest is the same wherever the snapshot goes.
	Digest string `json:"digest"`
	Agent  string `json:"agent"`
	// Sandbox is the one that it was taken of. A pulled snapshot has no SandboxID.
	Sandbox   string    `json:"sandbox"`
	SandboxID string    `json:"sandbox_id,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	Files     int       `json:"files"`
	// Bytes is the size of its files, and AddedBytes what storing it took on disk.
	Bytes      int64 `json:"size"`
	AddedBytes int64 `json:"added_size"`
	// Source is where it was pulled from.
	Source string `json:"source,omitempty"`
	// ExpiresAt is set for a checkpoint, which the sandbox itself asked for.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// stored is a snapshot's own file.
type stored struct {
	Version int `json:"version"`
	Info
	Root Root `json:"root"`
	// Env holds the sandbox's variables, whose values stay on this machine.
	Env []string `json:"env,omitempty"`
}

// Store is a folder of snapshots, for one process. It is safe for concurrent use.
type Store struct {
	folder, tempFolder string

	mu sync.Mutex
	// users counts drafts and open snapshots. Chunks are deleted only while there are none.
	users    int
	littered bool
}

// NewStore touches no file yet. tempFolder is on the same file system, and may
// be emptied whenever no Store is in use.
func NewStore(folder, tempFolder string) *Store {
	return &Store{folder: folder, tempFolder: tempFolder}
}

// CheckName accepts what is safe as a file's name, an object's and a registry's tag.
func CheckName(name string) error {
	const longest = 128
	isPlain := func(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' }
	odd := strings.ContainsFunc(name, func(r rune) bool { return !isPlain(r) && !strings.ContainsRune("._-", r) })
	if name == "" || len(name) > longest || odd || !isPlain(rune(name[0])) {
		return hint.With(fmt.Errorf("%.140q cannot be the name of a snapshot", name),
			"use up to %d letters, digits, dots, hyphens and underscores, and start with a letter or digit", longest)
	}
	return nil
}

// path ignores case, as some file systems do.
func (s *Store) path(name string) string {
	return filepath.Join(s.folder, "names", strings.ToLower(name)+".json")
}

func (s *Store) load(name string) (found stored, err error) {
	if err := CheckName(name); err != nil {
		return found, err
	}
	data, err := os.ReadFile(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return found, hint.With(fmt.Errorf("snapshot '%s' %w", name, ErrNotFound), "list the snapshots with: sbx snapshot ls")
	} else if err != nil {
		return found, err
	}
	err = json.Unmarshal(data, &found) // which finds the version in any shape
	if newer := version.CheckFormat(s.path(name), found.Version, Version); newer != nil {
		return found, newer
	}
	if err != nil || found.Digest != found.Root.Digest() {
		return found, hint.With(fmt.Errorf("%w: %s cannot be read", ErrDamaged, s.path(name)), "remove it with: sbx snapshot rm %s", name)
	}
	return found, nil
}

// all also returns what it could read when it fails.
func (s *Store) all() (all []stored, err error) {
	files, err := os.ReadDir(filepath.Dir(s.path("any")))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		name, isSnapshot := strings.CutSuffix(file.Name(), ".json")
		if !isSnapshot || CheckName(name) != nil {
			continue
		}
		if found, failure := s.load(name); failure == nil {
			all = append(all, found)
		} else if !errors.Is(failure, ErrNotFound) {
			err = cmp.Or(err, failure)
		}
	}
	slices.SortFunc(all, func(a, b stored) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Name, b.Name)) })
	return all, err
}

// List returns the snapshots, oldest first. With an error, it returns those that can be read.
func (s *Store) List() ([]Info, error) {
	all, err := s.all()
	infos := make([]Info, len(all))
	for i, one := range all {
		infos[i] = one.Info
	}
	return infos, err
}

// Find describes one snapshot.
func (s *Store) Find(name string) (Info, error) {
	found, err := s.load(name)
	return found.Info, err
}

// Remove deletes a snapshot, even a damaged one. The chunks that only it had go
// as soon as nothing is using the store.
func (s *Store) Remove(name string) error {
	defer s.use()()
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.load(name); err != nil && !errors.Is(err, ErrDamaged) {
		return err
	}
	s.littered = true
	return os.Remove(s.path(name))
}

// CheckFree refuses a name that is unusable or taken.
func (s *Store) CheckFree(name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if _, err := os.Lstat(s.path(name)); err != nil {
		return nil //nolint:nilerr // saving reports anything worse than a missing file
	}
	return hint.With(fmt.Errorf("snapshot '%s' %w", name, ErrExists), "choose another name, or add --force to replace it")
}

func (s *Store) save(snapshot stored, replace bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.CheckFree(snapshot.Name); err != nil {
		if s.littered = true; !replace || !errors.Is(err, ErrExists) {
			return err
		}
	}
	snapshot.Version = Version
	data, err := json.Marshal(snapshot)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(s.path(snapshot.Name)), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(s.path(snapshot.Name), data, 0o600)
}
