package skills

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/kit"
)

const (
	indexVersion     = 1
	maxManifestBytes = 1 << 20
)

// Store is the folder that sandboxes mount. Some may write to it, so nothing
// in it is trusted, and the skills' origins are kept beside it.
type Store struct{ Folder string }

// Entry is a stored skill. One that a sandbox made has no origin.
type Entry struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Origin
}

type index struct {
	Version int               `json:"version"`
	Skills  map[string]Origin `json:"skills"`
}

func (s Store) indexPath() string { return s.Folder + ".json" }

func (s Store) readIndex() (index, error) {
	stored := index{Version: indexVersion}
	data, err := atomicfile.Read(s.indexPath())
	if err == nil && data != nil {
		err = json.Unmarshal(data, &stored)
	}
	if newer := version.CheckFormat(s.indexPath(), stored.Version, indexVersion); newer != nil {
		return stored, newer
	}
	if err == nil && stored.Version != indexVersion {
		err = fmt.Errorf("it has version %d, which this sbx does not know", stored.Version)
	}
	if stored.Skills == nil {
		stored.Skills = map[string]Origin{}
	}
	if err != nil {
		return stored, hint.With(fmt.Errorf("read %s: %w", s.indexPath(), err), "delete the file; the skills stay, and their sources are forgotten")
	}
	return stored, nil
}

// IsEmpty costs one system call where there is no store.
func (s Store) IsEmpty() bool {
	entries, _ := os.ReadDir(s.Folder)
	return len(entries) == 0
}

// List returns all that the store holds, by name.
func (s Store) List() ([]Entry, error) {
	stored, err := s.readIndex()
	if err != nil || s.IsEmpty() {
		return nil, err
	}
	root, err := os.OpenRoot(s.Folder)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	found, err := fs.ReadDir(root.FS(), ".")
	var entries []Entry
	for _, entry := range found {
		file, _ := readFile(root, path.Join(entry.Name(), manifest), maxManifestBytes) // a broken skill is listed, so that it can be removed
		description := strings.Join(strings.Fields(readHeading(file.Content).Description), " ")
		entries = append(entries, Entry{Name: entry.Name(), Description: description, Origin: stored.Skills[entry.Name()]})
	}
	return entries, err
}

// Compare reports whether the store has a skill of that name, and with those files.
func (s Store) Compare(skill Skill) (exists, same bool) {
	store, err := os.OpenRoot(s.Folder)
	if err != nil {
		return false, false
	}
	defer func() { _ = store.Close() }()
	if info, err := store.Lstat(skill.Name); err != nil || !info.IsDir() {
		return err == nil, false
	}
	root, err := store.OpenRoot(skill.Name)
	if err != nil {
		return true, false
	}
	defer func() { _ = root.Close() }()
	files, leftOut, err := readFiles(root, true)
	return true, err == nil && len(leftOut) == 0 && SameFiles(files, skill.Files)
}

// Put stores a skill in place of any of its name. A failure leaves the old one.
func (s Store) Put(skill Skill) error {
	if err := checkName(skill.Name); err != nil {
		return err
	}
	return s.edit(func(origins map[string]Origin, staging string) error {
		fresh, old, place := filepath.Join(staging, "new"), filepath.Join(staging, "old"), filepath.Join(s.Folder, skill.Name)
		if err := writeFiles(fresh, skill.Files); err != nil {
			return err
		}
		if err := os.Rename(place, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Rename(fresh, place); err != nil {
			_ = os.Rename(old, place) // there may be none
			return err
		}
		origins[skill.Name] = skill.Origin
		return nil
	})
}

// Remove deletes an entry that [Store.List] has named.
func (s Store) Remove(name string) error {
	if name != filepath.Base(name) || !filepath.IsLocal(name) || name == "." {
		return checkName(name)
	}
	return s.edit(func(origins map[string]Origin, staging string) error {
		delete(origins, name)
		return os.Rename(filepath.Join(s.Folder, name), filepath.Join(staging, "old"))
	})
}

// edit lends a folder that no sandbox reaches. Renaming to and from it follows no link.
func (s Store) edit(change func(origins map[string]Origin, staging string) error) error {
	unlock, err := atomicfile.Lock(s.indexPath())
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := s.readIndex()
	if err != nil {
		return err
	}
	if err := s.Ensure(); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(s.Folder), ".skills-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	if err := change(stored.Skills, staging); err != nil {
		return err
	}
	data, _ := json.MarshalIndent(stored, "", "  ") // only strings
	return atomicfile.Write(s.indexPath(), append(data, '\n'), 0o600)
}

// Ensure makes the store's folder, readable whatever the agent's UID is.
func (s Store) Ensure() error {
	return errors.Join(os.MkdirAll(s.Folder, 0o755), os.Chmod(s.Folder, 0o755))
}

// writeFiles sets each mode itself, since the umask may hide files from the agent.
func writeFiles(folder string, files []kit.File) error {
	for _, file := range files {
		if !filepath.IsLocal(file.Path) {
			return fmt.Errorf("%.200q is not a path inside a skill", file.Path)
		}
		name := filepath.Join(folder, file.Path)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := errors.Join(os.WriteFile(name, file.Content, 0o600), os.Chmod(name, fs.FileMode(file.Mode))); err != nil {
			return err
		}
	}
	return filepath.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(name, 0o755)
	})
}
