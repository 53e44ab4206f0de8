package secret

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/secret/internal/fetch"
	"github.com/sbx/sbx/secret/internal/vault"
)

// Set stores a value, such as [CleanValue] returns, in place of any other under
// that key. If it fails or is interrupted, the old value stays. A login may be
// any UTF-8 text of up to [MaxLoginSize] bytes.
func (s *Store) Set(key Key, value string) error { return s.Put(key, Content{Value: value}) }

// Content is what [Store.Put] stores.
type Content struct {
	// Value is the secret. Beside a Source it is optional: what the source has
	// just given, which is kept in memory only and saves the first run.
	Value  string `json:"-"`
	Source *Source
	// Expires is that of a Value which came from the Source.
	Expires time.Time
	// Registry is required for [KindRegistry], and ignored otherwise.
	Registry Registry
	// Custom is required for [KindCustom], and ignored otherwise.
	Custom Custom
}

// encode checks the content, and returns its entry and the text for its slot.
func (c Content) encode(key Key) (indexEntry, string, error) {
	entry := indexEntry{Scope: key.Scope, Service: key.Service, Kind: key.Kind}
	if err := CheckService(key.Service); err != nil {
		return entry, "", err
	}
	switch key.Kind {
	case KindAPIKey, KindProxy:
	case KindLogin, KindMCP:
		return entry, c.Value, checkLogin(c.Value)
	case KindRegistry:
		if c.Registry.Host == "" {
			return entry, "", errors.New("a registry's password needs the registry's host")
		}
		entry.Registry = c.Registry
	case KindCustom:
		if err := c.Custom.Check(); err != nil {
			return entry, "", err
		}
		entry.Custom = c.Custom
	default:
		return entry, "", fmt.Errorf("%q is not a kind of secret", key.Kind)
	}
	if c.Source == nil {
		return entry, c.Value, checkValue(c.Value)
	}
	entry.Source, entry.Refresh = c.Source.kind(), c.Source.Refresh
	text, err := c.Source.encode()
	return entry, text, err
}

// Put is [Store.Set] for a secret that has a source, is custom or is for a registry.
func (s *Store) Put(key Key, content Content) error {
	entry, value, err := content.encode(key)
	if err != nil {
		return err
	}
	return s.edit(func(x *index) error {
		x.Home = cmp.Or(x.Home, s.options.HomeID, rand.Text())
		kinds, err := s.candidates(x)
		if err != nil {
			return err
		}
		place := slot{Name: key.Service + "." + rand.Text()}
		for _, place.Kind = range kinds {
			if err = s.put(x, place, value); err == nil {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("store the secret for %s: %w", key.Service, err)
		}
		x.retire(func(other Key) bool { return other == key })
		x.forget(place)
		entry.UpdatedAt, entry.Slot = time.Now().UTC(), place
		x.Secrets = append(x.Secrets, entry)
		if err := x.save(s.options.Folder); err != nil {
			return err
		}
		s.values.Store(place, value)
		if entry.Source != "" && content.Value != "" {
			s.fetched.Seed(place.Name, fetch.Answer{Value: content.Value, Expires: content.Expires})
		}
		s.erase(x, place.Kind)
		return nil
	})
}

// candidates lists the stores to try, in order.
func (s *Store) candidates(x *index) ([]string, error) {
	kind := x.kind()
	if kind == "" && s.options.Preferred != nil {
		kind = s.options.Preferred()
	}
	switch kind {
	case "", "auto":
		return []string{kindKeyring, kindFile}, nil
	case kindKeyring, kindFile:
		return []string{kind}, nil
	}
	return nil, hint.With(fmt.Errorf("%q is not a store for secrets", kind), "choose auto, keyring or file")
}

// put notes the slot as unused before filling it, so that a crash leaves no
// value that the index does not know of.
func (s *Store) put(x *index, place slot, value string) error {
	x.Unused = append(x.Unused, place)
	if err := x.save(s.options.Folder); err != nil {
		return err
	}
	err := s.vault(place.Kind, x.Home).Put(place.Name, value)
	if errors.Is(err, vault.ErrNoKeyring) {
		x.forget(place)
		return errors.Join(err, x.save(s.options.Folder))
	}
	return err
}

// Delete removes a secret, or returns [ErrNotFound]. It works while the keyring
// is locked or gone: the secret is out of use at once, and its keyring entry is
// erased by the next change that reaches the keyring.
func (s *Store) Delete(key Key) error {
	return s.delete(func(other Key) bool { return other == key })
}

// DeleteScope removes a sandbox's secrets, if it has any, as [Store.Delete] does.
func (s *Store) DeleteScope(sandboxID string) error {
	if sandboxID == "" {
		return errors.New("delete a sandbox's secrets: no sandbox was named")
	}
	if err := s.delete(func(key Key) bool { return key.Scope == sandboxID }); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func (s *Store) delete(matches func(Key) bool) error {
	// Most sandboxes have no secrets, and need not wait for the lock.
	entries, err := s.List()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(entries, func(entry Entry) bool { return matches(entry.Key) }) {
		return ErrNotFound
	}
	return s.edit(func(x *index) error {
		kind := x.kind()
		if !x.retire(matches) {
			return ErrNotFound
		}
		if err := x.save(s.options.Folder); err != nil {
			return err
		}
		s.erase(x, kind)
		return nil
	})
}

// CopyScope gives a sandbox another's secrets, but not its logins: two holders
// of one refresh token would spend it twice.
func (s *Store) CopyScope(fromID, toID string) error {
	entries, err := s.List()
	for _, entry := range entries {
		if entry.Scope != fromID || entry.Kind == KindLogin {
			continue
		}
		stored, text, err := s.first(entry.Key)
		content := Content{Value: text, Registry: entry.Registry, Custom: entry.Custom}
		if err == nil && stored.Source != "" {
			content.Value, err = "", json.Unmarshal([]byte(text), &content.Source)
		}
		if entry.Scope = toID; err == nil {
			err = s.Put(entry.Key, content)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// Tidy erases the values and files that an interrupted change has left.
func (s *Store) Tidy() error {
	x, err := s.index.Current()
	if err != nil || len(x.Unused)+len(atomicfile.Drafts(s.options.Folder)) == 0 {
		return err
	}
	return s.edit(func(x *index) (err error) {
		for _, draft := range atomicfile.Drafts(s.options.Folder) {
			err = errors.Join(err, os.Remove(draft))
		}
		s.erase(x, kindFile)
		s.erase(x, kindKeyring)
		return err
	})
}

// erase clears one store's unused values. Those that resist stay listed, for
// the next change to try again.
func (s *Store) erase(x *index, kind string) {
	unused := slices.Clone(x.Unused)
	for _, place := range unused {
		s.values.Delete(place)
		s.fetched.Forget(place.Name)
	}
	for _, place := range unused {
		if place.Kind != kind {
			continue
		}
		if s.vault(kind, x.Home).Remove(place.Name) != nil {
			break
		}
		x.forget(place)
	}
	if len(x.Unused) < len(unused) {
		_ = x.save(s.options.Folder) // erasing a value twice does no harm
	}
}

// edit runs change on a private copy of the index, under the lock.
func (s *Store) edit(change func(*index) error) error {
	path := filepath.Join(s.options.Folder, indexName)
	unlock, err := atomicfile.Lock(path)
	if err != nil {
		return err
	}
	defer unlock()
	data, err := atomicfile.Read(path)
	if err != nil {
		return err
	}
	x, err := parseIndex(s.options.Folder, data)
	if err != nil {
		return err
	}
	return change(x)
}
