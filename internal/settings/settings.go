// Package settings reads and edits the user's settings. The administrator's
// file beats a variable, which beats the stored value, which beats the default.
// The keys are in definitions.go.
package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/org"
)

// ErrUnknownKey is wrapped by errors about a key that does not exist.
var ErrUnknownKey = errors.New("unknown setting")

// Where a value comes from.
const (
	SourceDefault  = "default"
	SourceStored   = "override"
	SourceVariable = "env"
	SourceOrg      = "org"
)

// Record is one setting, as `sbx settings --json` prints it.
type Record struct {
	Key             string `json:"key"`
	Value           any    `json:"value"`
	Type            string `json:"type"`
	Source          string `json:"source"`
	Description     string `json:"description"`
	Default         any    `json:"default"`
	EnvVar          string `json:"env_var"`
	RequiresRestart bool   `json:"requires_restart"`
	// FixedAt is the line of the administrator's file that decides the value, if one does.
	FixedAt string `json:"fixed_at,omitempty"`
}

// Text returns the bare value, in the form that [Set] accepts.
func (r Record) Text() string {
	if text, ok := r.Value.(string); ok {
		return text
	}
	text, _ := json.Marshal(r.Value) // values come from JSON
	return string(text)
}

// Settings is an unchanging view of all settings, safe for concurrent use. Its
// typed getters return the zero value for a key of another type.
type Settings struct {
	entries map[string]entry
	hosts   map[string]netip.Addr
	org     *org.File
}

type entry struct {
	definition
	value  any
	source string
	// fixedAt is FILE:LINE, for [SourceOrg].
	fixedAt string
}

// Load reads the file at path, which may be missing, and applies overrides
// from [Overrides] and the administrator's file.
func Load(path string, overrides map[string]string) (*Settings, error) {
	data, err := atomicfile.Read(path)
	if err != nil {
		return nil, hint.With(fmt.Errorf("read the settings: %w", err), "make it a readable file, or delete it to return to the defaults")
	}
	stored, err := parse(path, data)
	if err != nil {
		return nil, err
	}
	f, err := loadFixed()
	if err != nil {
		return nil, err
	}
	return stored.under(f).With(overrides)
}

func parse(path string, data []byte) (*Settings, error) {
	doc, err := parseDocument(path, data)
	if err != nil {
		return nil, err
	}
	entries := map[string]entry{}
	for _, d := range definitions() {
		if !d.isFamily() {
			entries[d.key] = entry{definition: d, value: d.fallback, source: SourceDefault}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(doc.values)) {
		d, err := define(key)
		if err != nil {
			continue // another release's key
		}
		value, err := d.checked(d.fromJSON(doc.values[key]))
		if err != nil {
			return nil, hint.With(fmt.Errorf("%s:%d: %s: %w", path, doc.lineOf(key), key, err),
				"set it again, or run: sbx settings unset %s", key)
		}
		entries[key] = entry{definition: d, value: value, source: SourceStored}
	}
	return newSettings(entries, nil), nil
}

func newSettings(entries map[string]entry, file *org.File) *Settings {
	s := &Settings{entries: entries, hosts: map[string]netip.Addr{}, org: file}
	for name, address := range valueOf[map[string]string](s, NetworkHosts) {
		s.hosts[name], _ = netip.ParseAddr(address) // checkHosts has parsed it
	}
	return s
}

// Overrides collects the caller's variables that override settings, by name.
func Overrides(getenv func(string) string) map[string]string {
	overrides := map[string]string{}
	for _, d := range definitions() {
		if d.variable != "" && getenv(d.variable) != "" {
			overrides[d.variable] = getenv(d.variable)
		}
	}
	return overrides
}

// With returns the settings as a caller with these [Overrides] sees them.
func (s *Settings) With(overrides map[string]string) (*Settings, error) {
	if len(overrides) == 0 {
		return s, nil
	}
	entries := maps.Clone(s.entries)
	for _, d := range definitions() {
		text := overrides[d.variable]
		if d.variable == "" || text == "" || s.Fixed(d.key) {
			continue
		}
		value, err := d.checked(d.fromText(text))
		if err != nil && d.inert {
			value, err = text, nil // meant for another program, and no reason to stop this one
		}
		if err != nil {
			return nil, hint.With(fmt.Errorf("variable %s: %w", d.variable, err), "correct it, or run: unset %s", d.variable)
		}
		entries[d.key] = entry{definition: d, value: value, source: SourceVariable}
	}
	return newSettings(entries, s.org), nil
}

// Records lists the settings by key. Those with no effect here need all.
func (s *Settings) Records(all bool) []Record {
	records := []Record{}
	for _, key := range slices.Sorted(maps.Keys(s.entries)) {
		if e := s.entries[key]; all || !e.inert {
			records = append(records, e.record())
		}
	}
	return records
}

// Record returns one setting, or an error that wraps [ErrUnknownKey].
func (s *Settings) Record(key string) (Record, error) {
	if e, ok := s.entries[key]; ok {
		return e.record(), nil
	}
	d, err := define(key)
	if err != nil {
		return Record{}, err
	}
	return entry{definition: d, value: d.fallback, source: SourceDefault}.record(), nil
}

func (e entry) record() Record {
	return Record{
		Key: e.key, Value: e.value, Type: e.kind.name, Source: e.source,
		Description: e.description, Default: e.fallback, EnvVar: e.variable, RequiresRestart: e.restart, FixedAt: e.fixedAt,
	}
}

// Warnings names each protection that the user has asked for, in the file or
// by a variable, and that is not enforced. Show them before creating a sandbox.
func (s *Settings) Warnings() []string {
	var warnings []string
	for _, e := range s.entries {
		if e.unenforced != "" && e.source != SourceDefault && (e.kind.name == kindList.name || e.value != e.fallback) {
			warnings = append(warnings, e.warning())
		}
	}
	slices.Sort(warnings)
	return warnings
}

func (d definition) warning() string {
	if d.caveat == "" {
		return ""
	}
	return d.key + " " + d.caveat
}

func valueOf[T any](s *Settings, key string) T {
	value, _ := s.entries[key].value.(T)
	return value
}

// String returns a string setting.
func (s *Settings) String(key string) string { return valueOf[string](s, key) }

// Bool returns a true-or-false setting.
func (s *Settings) Bool(key string) bool { return valueOf[bool](s, key) }

// Int returns a numeric setting.
func (s *Settings) Int(key string) int { return valueOf[int](s, key) }

// Strings returns a copy of a list setting.
func (s *Settings) Strings(key string) []string { return slices.Clone(valueOf[[]string](s, key)) }

// Hosts returns a copy of network.hosts. Names are in lower case, with no final dot.
func (s *Settings) Hosts() map[string]netip.Addr { return maps.Clone(s.hosts) }

// Watcher follows the user's and the administrator's files for a long-running
// process. It is safe for concurrent use.
type Watcher struct {
	path    string
	file    *atomicfile.Watcher[*Settings]
	orgFile *fixedWatcher

	mu             sync.Mutex
	stored, merged *Settings
}

// NewWatcher reads nothing yet.
func NewWatcher(path string) *Watcher {
	return &Watcher{
		path:    path,
		file:    atomicfile.NewWatcher(path, func(data []byte) (*Settings, error) { return parse(path, data) }),
		orgFile: watchFixed(),
	}
}

// Path is that of the file which it follows.
func (w *Watcher) Path() string { return w.path }

// Current returns the settings with no overrides. While the files are
// unchanged it costs a few stats and returns the same pointer.
func (w *Watcher) Current() (*Settings, error) {
	stored, err := w.file.Current()
	if err != nil {
		return nil, err
	}
	f, err := w.orgFile.current()
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if stored != w.stored || f.file != w.merged.org {
		w.stored, w.merged = stored, stored.under(f)
	}
	return w.merged, nil
}

// Org is [Settings.Org], whatever state the user's own file is in.
func (w *Watcher) Org() (*org.File, error) {
	f, err := w.orgFile.current()
	if err != nil {
		return nil, err
	}
	return f.file, nil
}
