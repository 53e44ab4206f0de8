package secret

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/secret/internal/vault"
)

const (
	indexName    = "index.json"
	indexVersion = 2

	kindKeyring = "keyring"
	kindFile    = "file"
)

// index says which secrets exist and where their values are. Writing it is
// what commits a change: a value is never overwritten, only superseded.
type index struct {
	Version int `json:"version"`
	// Home is recorded so that keyring entries are found even if the home gets a new ID.
	Home    string       `json:"home"`
	Secrets []indexEntry `json:"secrets"`
	// Unused are values to erase: superseded, deleted, or written by a Set that did not finish.
	Unused []slot `json:"unused,omitempty"`
}

type indexEntry struct {
	Scope     string    `json:"scope,omitempty"`
	Service   string    `json:"service"`
	Kind      Kind      `json:"kind,omitempty"`
	UpdatedAt time.Time `json:"updated_at"`
	// Source is set when the slot holds a Source, as JSON, in place of a value.
	Source   string        `json:"source,omitempty"`
	Refresh  time.Duration `json:"refresh_ns,omitempty"`
	Custom   Custom        `json:"custom,omitzero"`
	Registry Registry      `json:"registry,omitzero"`
	Slot     slot          `json:"slot"`
}

// slot is the place of one value.
type slot struct {
	Kind string `json:"store"`
	Name string `json:"name"`
}

func (e indexEntry) key() Key { return Key{Scope: e.Scope, Service: e.Service, Kind: e.Kind} }

func (e indexEntry) describe() Entry {
	e.Custom.Hosts = slices.Clone(e.Custom.Hosts)
	return Entry{Key: e.key(), UpdatedAt: e.UpdatedAt, Source: e.Source, Refresh: e.Refresh, Custom: e.Custom, Registry: e.Registry}
}

func (s slot) valid() bool { return (s.Kind == kindKeyring || s.Kind == kindFile) && isWord(s.Name) }

func parseIndex(folder string, data []byte) (*index, error) {
	path := filepath.Join(folder, indexName)
	unusable := func(why string) error {
		return hint.With(fmt.Errorf("the index of secrets, %s, is %s", path, why),
			"restore it from a backup, or set your secrets again after: %s", plaintext.ShellWords("mv", folder, folder+".damaged"))
	}
	if data == nil {
		if (vault.Files{Folder: folder}).InUse() && !exists(path) {
			return nil, unusable("missing")
		}
		return &index{Version: indexVersion}, nil
	}
	var x index
	err := json.Unmarshal(data, &x)
	if x.Version > indexVersion {
		return nil, hint.With(fmt.Errorf("%s was written by a newer release of sbx (format %d)", path, x.Version),
			"upgrade sbx, or set SBX_HOME to another folder")
	}
	if err != nil || x.Version < 1 ||
		slices.ContainsFunc(x.Secrets, func(e indexEntry) bool { return !e.Slot.valid() }) ||
		slices.ContainsFunc(x.Unused, func(s slot) bool { return !s.valid() }) {
		return nil, unusable("damaged")
	}
	return &x, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (x *index) save(folder string) error {
	x.Version = indexVersion // version 1 has the same shape, with API keys alone
	data, err := json.MarshalIndent(x, "", "  ")
	if err != nil {
		return err
	}
	if len(data) >= atomicfile.MaxSize {
		return hint.With(errors.New("there are too many secrets"), "remove some with: sbx secret rm")
	}
	return atomicfile.Write(filepath.Join(folder, indexName), append(data, '\n'), 0o600)
}

// kind is the store in use, which the first secret settles.
func (x *index) kind() string {
	if len(x.Secrets) == 0 {
		return ""
	}
	return x.Secrets[0].Slot.Kind
}

// find returns the entry of the first of keys that has one.
func (x *index) find(keys ...Key) (indexEntry, bool) {
	for _, key := range keys {
		for _, entry := range x.Secrets {
			if entry.key() == key {
				return entry, true
			}
		}
	}
	return indexEntry{}, false
}

// retire moves the matching secrets' values to Unused, and reports whether there were any.
func (x *index) retire(matches func(Key) bool) bool {
	before := len(x.Secrets)
	x.Secrets = slices.DeleteFunc(x.Secrets, func(entry indexEntry) bool {
		if !matches(entry.key()) {
			return false
		}
		x.Unused = append(x.Unused, entry.Slot)
		return true
	})
	return len(x.Secrets) < before
}

func (x *index) forget(unused slot) {
	x.Unused = slices.DeleteFunc(x.Unused, func(s slot) bool { return s == unused })
}
