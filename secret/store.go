// Package secret keeps the user's credentials on the host, and records where
// the user has agreed that they may be sent.
//
// A [Store] holds values, in the operating system's keyring or else encrypted
// with age; a [Source] can stand in for a value. [Bindings] holds the approvals.
// No error from this package contains a value, and most have a Hint method that
// gives the user's next step.
package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/secret/internal/fetch"
	"github.com/sbx/sbx/secret/internal/vault"
)

// ErrNotFound means that no such secret was stored. A secret that was stored
// and cannot be read gives another error.
var ErrNotFound = errors.New("no such secret")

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
// Only storing, reading or deleting a value opens the keyring.
type Store struct {
	options Options
	index   *atomicfile.Watcher[*index]
	vault   func(kind, home string) vault.Vault

	values  sync.Map // slot to string; a slot's value never changes
	reading singleflight.Group
	fetched fetch.Cache // by the name of the slot that holds the source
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
				return vault.SystemKeyring("sbx:" + home)
			}
			return vault.Files{Folder: options.Folder}
		},
	}
}

// Close kills the sources that are running. No source runs afterwards.
func (s *Store) Close() { s.fetched.Close() }

// Get returns the value stored under exactly this key, or [ErrNotFound]. It
// runs nothing, and so fails for a secret that has a [Source]. Values are kept
// in memory once read.
func (s *Store) Get(key Key) (string, error) {
	entry, value, err := s.first(key)
	if err == nil && entry.Source != "" {
		return "", fmt.Errorf("the secret for %s is fetched from a source, not stored", entry.describe().Name())
	}
	return value, err
}

// Resolve is like [Store.Get], but gets a [Source]'s value too, or else a
// [*SourceError].
func (s *Store) Resolve(ctx context.Context, key Key) (string, error) { return s.resolve(ctx, key) }

// Lookup resolves the sandbox's own API key for the service, else the global
// one, else returns [ErrNotFound].
func (s *Store) Lookup(ctx context.Context, sandboxID, service string) (string, error) {
	return s.resolve(ctx, Key{Scope: sandboxID, Service: service}, Key{Service: service})
}

// Has reports whether [Store.Lookup] has a secret to resolve.
func (s *Store) Has(sandboxID, service string) (bool, error) {
	_, found, err := s.Find(sandboxID, service, KindAPIKey)
	return found, err
}

// Find describes the sandbox's own secret of a kind, else the global one.
func (s *Store) Find(sandboxID, service string, kind Kind) (Entry, bool, error) {
	x, err := s.index.Current()
	if err != nil {
		return Entry{}, false, err
	}
	entry, found := x.find(Key{sandboxID, service, kind}, Key{"", service, kind})
	return entry.describe(), found, nil
}

// List returns all secrets, of every kind, sorted by scope, service and kind.
func (s *Store) List() ([]Entry, error) {
	x, err := s.index.Current()
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(x.Secrets))
	for i, entry := range x.Secrets {
		entries[i] = entry.describe()
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Service, b.Service), cmp.Compare(a.Kind, b.Kind))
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

// first reads the slot of the first of keys that has one.
func (s *Store) first(keys ...Key) (indexEntry, string, error) {
	var tried indexEntry
	var failure error
	for {
		x, err := s.index.Current()
		if err != nil {
			return indexEntry{}, "", err
		}
		entry, ok := x.find(keys...)
		if !ok {
			return indexEntry{}, "", ErrNotFound
		}
		// A read that fails because the secret has just been replaced is tried again.
		if entry.Slot == tried.Slot {
			return indexEntry{}, "", &readError{entry.describe(), entry.Slot.Kind, failure}
		}
		value, err := s.read(entry.Slot, x.Home)
		if err == nil {
			return entry, value, nil
		}
		tried, failure = entry, err
	}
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
