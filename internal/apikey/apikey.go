// Package apikey keeps the keys that `sbx serve` accepts. It stores only their
// hashes; a key is random enough to need neither salt nor stretching.
package apikey

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/version"
)

// Variable holds one more key, for the process that has it. It is also that key's name.
const Variable = "SBX_API_KEY"

const fileVersion, shortestKey, longestName = 1, 16, 64

// Key is all that is known of a key once it has been shown.
type Key struct {
	Name      string    `json:"name"`
	SHA256    string    `json:"sha256"`
	CreatedAt time.Time `json:"created_at"`
}

type file struct {
	Version int   `json:"version"`
	Keys    []Key `json:"keys"`
}

// Store is one file of keys. It is safe for concurrent use, by several processes too.
type Store struct {
	path    string
	watcher *atomicfile.Watcher[[]Key]
}

// NewStore reads nothing yet.
func NewStore(path string) *Store {
	return &Store{path, atomicfile.NewWatcher(path, func(data []byte) ([]Key, error) {
		if data == nil {
			return nil, nil
		}
		var stored file
		err := json.Unmarshal(data, &stored) // which finds the version in any shape
		if err != nil {
			err = hint.With(fmt.Errorf("the API keys in %s are damaged: %w", path, err), "delete the file, and make new keys with: sbx api-key create NAME")
		}
		return stored.Keys, cmp.Or(version.CheckFormat(path, stored.Version, fileVersion), err)
	})}
}

// List returns the keys as they are now, oldest first. The caller must not change them.
func (s *Store) List() ([]Key, error) { return s.watcher.Current() }

// Create adds a key, and returns the only copy of it.
func (s *Store) Create(name string) (string, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	if name == "" || len(name) > longestName || strings.Trim(name, allowed) != "" || name[0] == '-' || name == Variable {
		return "", hint.With(fmt.Errorf("%.80q is not a name for a key", name), "use up to %d letters, digits, -, _ and dots", longestName)
	}
	secret := "sbx_" + strings.ToLower(rand.Text()+rand.Text())
	err := s.edit(func(keys []Key) ([]Key, error) {
		if slices.ContainsFunc(keys, func(key Key) bool { return key.Name == name }) {
			return nil, hint.With(fmt.Errorf("a key named %s already exists", name), "choose another name, or remove it with: sbx api-key rm %s", name)
		}
		return append(keys, Key{name, hash(secret), time.Now().UTC().Truncate(time.Second)}), nil
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// Remove deletes a key.
func (s *Store) Remove(name string) error {
	return s.edit(func(keys []Key) ([]Key, error) {
		at := slices.IndexFunc(keys, func(key Key) bool { return key.Name == name })
		if at < 0 {
			return nil, hint.With(fmt.Errorf("there is no key named %.20q", name), "list the names with: sbx api-key ls") // too short to show a pasted key
		}
		return slices.Delete(keys, at, at+1), nil
	})
}

func (s *Store) edit(change func([]Key) ([]Key, error)) error {
	unlock, err := atomicfile.Lock(s.path)
	if err != nil {
		return err
	}
	defer unlock()
	keys, err := s.List()
	if err == nil {
		keys, err = change(slices.Clone(keys))
	}
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(file{fileVersion, keys}, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(s.path, append(data, '\n'), 0o600)
}

// FromVariable returns the key that is the value of [Variable].
func FromVariable(value string) (Key, error) {
	if value = strings.TrimSpace(value); len(value) < shortestKey {
		return Key{}, hint.With(fmt.Errorf("%s is shorter than %d characters, and so could be guessed", Variable, shortestKey),
			"give it the output of `openssl rand -hex 32`, or unset it and run: sbx api-key create NAME")
	}
	return Key{Name: Variable, SHA256: hash(value)}, nil
}

// Find takes the same time whichever key, or part of one, secret is.
func Find(keys []Key, secret string) (found Key, ok bool) {
	given := []byte(hash(secret))
	for _, key := range keys {
		if subtle.ConstantTimeCompare(given, []byte(key.SHA256)) == 1 {
			found, ok = key, true
		}
	}
	return found, ok
}

func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
