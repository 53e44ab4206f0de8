// Package cache keeps fetched bytes on disk. An entry appears by a rename and
// is checked on every read, so it needs no lock and survives any interruption.
package cache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

// abandoned is the age at which an unfinished entry has no writer.
const abandoned = time.Hour

// Shelf is one repository's part of the cache. Repositories share nothing, so
// that a digest from one cannot pass for the content of another, more trusted
// one. The zero Shelf keeps nothing.
type Shelf struct{ dir, unfinished string }

// Open returns the shelf for a repository of some kind. With no root, it keeps nothing.
func Open(root, kind, repository string) Shelf {
	if root == "" {
		return Shelf{}
	}
	root = filepath.Join(root, "v1")
	name := sha256.Sum256([]byte(repository))
	shelf := Shelf{dir: filepath.Join(root, kind, fmt.Sprintf("%x", name[:16])), unfinished: filepath.Join(root, "unfinished")}
	entries, _ := os.ReadDir(shelf.unfinished) // Tidying is optional.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandoned {
			_ = os.Remove(filepath.Join(shelf.unfinished, entry.Name()))
		}
	}
	return shelf
}

// Get returns an entry of at most limit bytes that passes sound. A damaged
// entry is the same as none, and the next Put replaces it.
func (s Shelf) Get(name string, limit int64, sound func([]byte) bool) ([]byte, bool) {
	if s.dir == "" {
		return nil, false
	}
	file, err := os.Open(filepath.Join(s.dir, name))
	if err != nil {
		return nil, false
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil || int64(len(data)) > limit || !sound(data) {
		return nil, false
	}
	return data, true
}

// Put stores an entry. The caller makes name a plain file name.
func (s Shelf) Put(name string, data []byte) error {
	if s.dir == "" {
		return nil
	}
	if err := s.write(name, data); err != nil {
		return hint.With(fmt.Errorf("write to the kit cache: %w", err), "check that %s is writable and its disk is not full", filepath.Dir(s.unfinished))
	}
	return nil
}

// write does not sync: what a crash tears fails the check on reading.
func (s Shelf) write(name string, data []byte) error {
	for _, dir := range []string{s.dir, s.unfinished} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	file, err := os.CreateTemp(s.unfinished, "")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), filepath.Join(s.dir, name))
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
