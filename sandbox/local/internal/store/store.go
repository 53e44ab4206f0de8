// Package store keeps the local back end's records and files:
//
//	index.json               the IDs in use, the images and their names
//	layers/NAME/files        an unpacked image, or what a sandbox added to one
//	sandboxes/ID/N/          generation N: its record, its log and its changes
//	sandboxes/ID/volumes/    named by path and by the generation that made them
//
// Paths that go to a stage are relative to that folder.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/local/internal/userns"
)

const (
	// version is that of the whole folder's format.
	version = 1

	indexFile       = "index.json"
	layersFolder    = "layers"
	sandboxesFolder = "sandboxes"
)

// Store is one folder. Several may be open on it, in any processes.
type Store struct{ userns.Runner }

// Index is all that is known of the images.
type Index struct {
	Version int `json:"version"`
	// Identity is that to which the files belong.
	Identity userns.Identity  `json:"identity"`
	Images   map[string]Image `json:"images"`
	Names    map[string]Name  `json:"names"`
}

// Image is one that is unpacked.
type Image struct {
	sandbox.Image
	// Layers go from the top down.
	Layers  []string
	Digests []string `json:",omitempty"`
	// Owner is the ID of the sandbox that it goes with, if any, and Below that of the image it lies on.
	Owner, Below string `json:",omitempty"`
	// Snapshot says that it was made for a sandbox, and never had a name.
	Snapshot bool `json:",omitempty"`
	Created  time.Time
	// Bytes counts the top layer.
	Bytes int64
}

// Public returns what a back end tells of the image.
func (i Image) Public() sandbox.Image {
	public := i.Image
	public.Digests = i.Digests
	return public
}

// Name is what a reference stands for.
type Name struct {
	ID string
	// Engines is the ID that the engine had for it when the name was given.
	Engines string `json:",omitempty"`
}

// Open makes the folder if need be. It keeps to the identity that the files
// there have, and takes the first of those available where there are none.
func Open(runner userns.Runner, available []userns.Identity) (*Store, error) {
	s := &Store{runner}
	index, err := s.Index()
	if err != nil {
		return nil, err
	}
	if s.Identity = index.Identity; s.Kind == "" || s.Identity != available[0] && s.isEmpty() {
		s.Identity = available[0]
		err = errors.Join(os.MkdirAll(filepath.Dir(s.Folder), 0o700), s.Mkdir(s.Folder), s.Mkdir(s.Path(layersFolder)), s.Mkdir(s.Path(sandboxesFolder)))
		if err == nil {
			err = s.Edit(func(index *Index) error { index.Identity = s.Identity; return nil })
		}
	}
	if err == nil && !slices.Contains(available, s.Identity) {
		return nil, hint.With(fmt.Errorf("the files in %s belong to IDs that you no longer have: user %d and group %d, with subordinate IDs from %d and %d",
			s.Folder, s.UID, s.GID, s.FirstUID, s.FirstGID), "put back /etc/subuid, /etc/subgid and the package uidmap, or have root delete that folder")
	}
	return s, err
}

func (s *Store) isEmpty() bool {
	layers, _ := os.ReadDir(s.Path(layersFolder))
	sandboxes, _ := os.ReadDir(s.Path(sandboxesFolder))
	return len(layers)+len(sandboxes) == 0
}

// Path makes a stage's path absolute.
func (s *Store) Path(parts ...string) string { return filepath.Join(s.Folder, filepath.Join(parts...)) }

// Index reads the index.
func (s *Store) Index() (Index, error) {
	index := Index{Version: version, Images: map[string]Image{}, Names: map[string]Name{}}
	// Another format may not decode, but its version still does.
	if err := read(s.Path(indexFile), &index); err != nil && !errors.Is(err, fs.ErrNotExist) && index.Version == version {
		return index, hint.With(err, "restore the file; or remove your local sandboxes with `sbx rm -f`, and have root delete %s", s.Folder)
	}
	if index.Version != version || index.Images == nil || index.Names == nil {
		return index, hint.With(fmt.Errorf("%s has format %d, and this sbx knows %d", s.Path(indexFile), index.Version, version), "use the sbx that wrote it")
	}
	return index, nil
}

// errUnchanged from an edit spares the writing.
var errUnchanged = errors.New("unchanged")

// Edit changes the index. Nothing is collected meanwhile.
func (s *Store) Edit(change func(*Index) error) error {
	lock := flock.New(s.Path("lock"))
	defer lock.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", s.Folder, err)
	}
	index, err := s.Index()
	if err == nil {
		err = change(&index)
	}
	if errors.Is(err, errUnchanged) {
		return nil
	} else if err != nil {
		return err
	}
	return write(s.Path(indexFile), index)
}

func read(file string, into any) error {
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", file, err)
	}
	return nil
}

func write(file string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Replace(file, content, 0o600)
}
