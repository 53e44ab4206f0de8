// Package artifact keeps the files that sandboxes hand out. Each sandbox has a
// folder of its own, which outlives it. Start with [NewStore].
package artifact

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/docker/go-units"
	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/version"
)

const (
	formatVersion = 1
	indexName     = "index.json"
)

// Errors for callers to branch on.
var (
	ErrNotFound = errors.New("there is no such artifact")
	// ErrRefused marks what the sandbox may be told.
	ErrRefused = errors.New("refused")
)

// Artifact describes one file. Its Name is the sandbox's choice, within [CheckName].
type Artifact struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Sandbox   string    `json:"sandbox"`
	SandboxID string    `json:"sandbox_id"`
	Bytes     int64     `json:"size"`
	SHA256    string    `json:"sha256"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Limits bound what one sandbox has published.
type Limits struct {
	Count int
	Bytes int64
}

// index lists one sandbox's artifacts. Each one's content is in the file named by its ID.
type index struct {
	Version   int        `json:"version"`
	Artifacts []Artifact `json:"artifacts"`
}

// Store is a folder of artifacts, for one process. It is safe for concurrent use.
type Store struct {
	folder, tempFolder string
	mu                 sync.Mutex
}

// NewStore touches no file yet. tempFolder is on the same file system.
func NewStore(folder, tempFolder string) *Store {
	return &Store{folder: folder, tempFolder: tempFolder}
}

// CheckName accepts a base name that is safe to show and to save a file under.
func CheckName(name string) error {
	const longest = 255
	hidden := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }
	if name == "" || name == "." || name == ".." || len(name) > longest || !utf8.ValidString(name) || strings.ContainsAny(name, `/\`) || strings.ContainsFunc(name, hidden) {
		return fmt.Errorf("%w: %.300q cannot be an artifact's name; rename the file to plain text of at most %d bytes", ErrRefused, name, longest)
	}
	return nil
}

func (s *Store) read(sandboxID string) ([]Artifact, error) {
	if uuid.Validate(sandboxID) != nil { // it becomes part of a path
		return nil, nil
	}
	path := filepath.Join(s.folder, sandboxID, indexName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var found index
	if err == nil {
		err = json.Unmarshal(data, &found) // which finds the version in any shape
	}
	if err = cmp.Or(version.CheckFormat(path, found.Version, formatVersion), err); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return found.Artifacts, nil
}

// write replaces a sandbox's list, and then deletes the files that it does not name.
func (s *Store) write(sandboxID string, artifacts []Artifact) error {
	folder := filepath.Join(s.folder, sandboxID)
	if len(artifacts) == 0 {
		return os.RemoveAll(folder)
	}
	data, err := json.Marshal(index{formatVersion, artifacts})
	if err == nil {
		err = atomicfile.Write(filepath.Join(folder, indexName), data, 0o600)
	}
	if err != nil {
		return err
	}
	files, err := os.ReadDir(folder)
	for _, file := range files {
		if file.Name() != indexName && !slices.ContainsFunc(artifacts, func(a Artifact) bool { return a.ID == file.Name() }) {
			err = errors.Join(err, os.Remove(filepath.Join(folder, file.Name())))
		}
	}
	return err
}

// makeRoom returns what stays beside a new artifact, or says why there is no room for it.
func (s *Store) makeRoom(added Artifact, limits Limits) ([]Artifact, error) {
	others, err := s.read(added.SandboxID)
	others = slices.DeleteFunc(others, func(a Artifact) bool { return a.Name == added.Name || a.ExpiresAt.Before(added.CreatedAt) })
	left := limits.Bytes
	for _, other := range others {
		left -= other.Bytes
	}
	switch size := func(bytes int64) string { return units.BytesSize(float64(max(bytes, 0))) }; {
	case err != nil:
	case added.Bytes < 0:
		err = fmt.Errorf("%w: the file's size is not known", ErrRefused)
	case len(others) >= limits.Count:
		err = fmt.Errorf("%w: a sandbox may publish %d artifacts; pack several files into one, or reuse a name", ErrRefused, limits.Count)
	case added.Bytes > left:
		err = fmt.Errorf("%w: the file has %s, and %s is left of the %s that a sandbox may publish; compress it, or reuse a name", ErrRefused, size(added.Bytes), size(left), size(limits.Bytes))
	}
	return others, err
}

// Put stores added.Bytes of content, in place of the sandbox's artifact of that
// name. It fills in ID and SHA256. After an error nothing has changed.
func (s *Store) Put(added Artifact, content io.Reader, limits Limits) (Artifact, error) {
	_, noRoom := s.makeRoom(added, limits)
	if err := cmp.Or(CheckName(added.Name), uuid.Validate(added.SandboxID), noRoom, os.MkdirAll(s.tempFolder, 0o700)); err != nil {
		return added, err
	}
	draft, err := os.CreateTemp(s.tempFolder, "artifact-")
	if err != nil {
		return added, err
	}
	defer os.Remove(draft.Name())
	sum := sha256.New()
	if _, err = io.CopyN(io.MultiWriter(draft, sum), content, added.Bytes); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: the file shrank while it was sent; publish it once it is complete", ErrRefused)
	}
	if err := cmp.Or(err, draft.Sync(), draft.Close()); err != nil {
		return added, err
	}
	added.ID, added.SHA256 = strings.ToLower(rand.Text()[:16]), fmt.Sprintf("%x", sum.Sum(nil))

	s.mu.Lock()
	defer s.mu.Unlock()
	others, err := s.makeRoom(added, limits)
	if err != nil {
		return added, err
	}
	folder := filepath.Join(s.folder, added.SandboxID)
	if err := cmp.Or(os.MkdirAll(folder, 0o700), os.Rename(draft.Name(), filepath.Join(folder, added.ID))); err != nil {
		return added, err
	}
	return added, s.write(added.SandboxID, append(others, added))
}

// List returns all artifacts, oldest first, and deletes those that had expired by now.
func (s *Store) List(now time.Time) (all []Artifact, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	folders, err := os.ReadDir(s.folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, folder := range folders {
		had, unread := s.read(folder.Name())
		kept := slices.DeleteFunc(slices.Clone(had), func(a Artifact) bool { return a.ExpiresAt.Before(now) })
		if all, err = append(all, kept...), errors.Join(err, unread); len(kept) < len(had) {
			err = errors.Join(err, s.write(folder.Name(), kept))
		}
	}
	slices.SortStableFunc(all, func(a, b Artifact) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return all, err
}

func (s *Store) find(sandboxID, id string) (all []Artifact, at int, err error) {
	all, err = s.read(sandboxID)
	if at = slices.IndexFunc(all, func(a Artifact) bool { return a.ID == id }); err == nil && at < 0 {
		err = ErrNotFound
	}
	return all, at, err
}

// Open returns an artifact's content, which the caller must close.
func (s *Store) Open(sandboxID, id string) (*os.File, Artifact, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, at, err := s.find(sandboxID, id)
	if err != nil {
		return nil, Artifact{}, err
	}
	file, err := os.Open(filepath.Join(s.folder, sandboxID, id))
	return file, all[at], err
}

// Remove deletes an artifact, and returns what it was.
func (s *Store) Remove(sandboxID, id string) (Artifact, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, at, err := s.find(sandboxID, id)
	if err != nil {
		return Artifact{}, err
	}
	removed := all[at]
	return removed, s.write(sandboxID, slices.Delete(all, at, at+1))
}
