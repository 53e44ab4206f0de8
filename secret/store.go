// Package secret keeps the user's credentials on the host, and records where
// the user has agreed that they may be sent.
//
// A [Store] holds values, in the operating system's keyring or else encrypted
// with age. [Bindings] holds the approvals. No error from this package contains
// a value, and most have a Hint method that gives the user's next step.
package secret

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/secret/internal/vault"
)

// ErrNotFound means that no such secret was stored. A secret that was stored
// and cannot be read gives another error.
var ErrNotFound = errors.New("no such secret")

// Key names a secret.
type Key struct {
	// Scope is a sandbox's ID, or "" for a secret that all sandboxes share.
	Scope   string
	Service string
}

// Entry describes a secret without its value.
type Entry struct {
	Key
	UpdatedAt time.Time
}

// Options configure a [Store].
type Options struct {
	// Folder is the store's alone. The first Set creates it.
	Folder string
	// HomeID tells this store's keyring entries from those of other stores.
	HomeID string
	// Preferred returns "auto", "keyring" or "file". It is asked only when a
	// secret is set in a store that has none. Nil means "auto": the keyring if
	// it takes the value, else files.
	Preferred func() string
}

// Store holds secrets. It is safe for concurrent use, by several processes too.
// Only Set, Get, Lookup and deleting a secret that exists open the keyring.
type Store struct {
	options Options
	index   *atomicfile.Watcher[*index]
	vault   func(kind, home string) vault.Vault

	values  sync.Map // slot to string; a slot's value never changes
	reading singleflight.Group
}

// Open returns a store without touching the disk or the keyring.
func Open(options Options) *Store {
	return &Store{
		options: options,
		index: atomicfile.NewWatcher(filepath.Join(options.Folder, indexName), func(data []byte) (*index, error) {
			return parseIndex(options.Folder, data)
		}),
		vault: func(kind, home string) vault.Vault {
			if kind == kindKeyring {
				return vault.Keyring{Service: "sbx:" + home}
			}
			return vault.Files{Folder: options.Folder}
		},
	}
}

// Get returns the value stored under exactly this key, or [ErrNotFound]. Values
// are kept in memory once read.
func (s *Store) Get(key Key) (string, error) { return s.first(key) }

// Lookup returns the sandbox's own secret for the service, else the global
// one, else [ErrNotFound].
func (s *Store) Lookup(sandboxID, service string) (string, error) {
	return s.first(Key{sandboxID, service}, Key{"", service})
}

// Has reports whether [Store.Lookup] has a secret to return.
func (s *Store) Has(sandboxID, service string) (bool, error) {
	x, err := s.index.Current()
	if err != nil {
		return false, err
	}
	_, ok := x.find(Key{sandboxID, service}, Key{"", service})
	return ok, nil
}

// List returns all secrets, sorted by scope and then by service.
func (s *Store) List() ([]Entry, error) {
	x, err := s.index.Current()
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(x.Secrets))
	for i, entry := range x.Secrets {
		entries[i] = Entry{entry.key(), entry.UpdatedAt}
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Service, b.Service))
	})
	return entries, nil
}

// Kind says where the values are: "keyring", "file", or "" while there are none.
func (s *Store) Kind() (string, error) {
	x, err := s.index.Current()
	if err != nil {
		return "", err
	}
	return x.kind(), nil
}

func (s *Store) first(keys ...Key) (string, error) {
	var tried slot
	var failure error
	for {
		x, err := s.index.Current()
		if err != nil {
			return "", err
		}
		place, ok := x.find(keys...)
		if !ok {
			return "", ErrNotFound
		}
		// A read that fails because the secret has just been replaced is tried again.
		if place == tried {
			break
		}
		value, err := s.read(place, x.Home)
		if err == nil {
			return value, nil
		}
		tried, failure = place, err
	}
	service := keys[0].Service
	failure = fmt.Errorf("read the secret for %s from the %s store: %w", service, tried.Kind, failure)
	if hint.Of(failure) == "" {
		failure = hint.With(failure, "store it again with: sbx secret set %s", service)
	}
	return "", failure
}

// read lets simultaneous requests share one call, and so one unlock dialog.
func (s *Store) read(place slot, home string) (string, error) {
	value, ok := s.values.Load(place)
	if !ok {
		var err error
		value, err, _ = s.reading.Do(place.Name, func() (any, error) { return s.vault(place.Kind, home).Get(place.Name) })
		if err != nil {
			return "", err
		}
		s.values.Store(place, value)
	}
	text, _ := value.(string)
	return text, nil
}
