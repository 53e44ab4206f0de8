package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/org"
)

// fixed is the administrator's file with its settings checked.
type fixed struct {
	file    *org.File
	entries map[string]entry
}

func loadFixed() (*fixed, error) { return watchFixed().current() }

// fixedWatcher follows the administrator's file, and who may write it.
type fixedWatcher struct {
	file *atomicfile.Watcher[*fixed]

	mu    sync.Mutex
	owned atomicfile.Look
}

func watchFixed() *fixedWatcher {
	path := org.Path()
	return &fixedWatcher{file: atomicfile.NewWatcher(path, func(data []byte) (*fixed, error) { return parseFixed(path, data) })}
}

func (w *fixedWatcher) current() (*fixed, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.owned.Recent() {
		look := atomicfile.NewLook()
		if err := org.CheckOwner(org.Path()); err != nil {
			return nil, org.Unusable(err)
		}
		w.owned = look
	}
	current, err := w.file.Current()
	return current, org.Unusable(err)
}

// LoadOrg reads the administrator's file, which is empty if there is none.
func LoadOrg() (*org.File, error) {
	f, err := loadFixed()
	if err != nil {
		return nil, err
	}
	return f.file, nil
}

// CheckOrg returns the settings that a new user would have with the file at
// path installed. Unlike [Load], it also reads the files that they name.
func CheckOrg(path string) (*Settings, error) {
	data, err := atomicfile.Read(path)
	if err == nil && data == nil {
		err = fmt.Errorf("%s does not exist", path)
	}
	if err != nil {
		return nil, hint.With(err, "give the path of a readable file: sbx org check FILE")
	}
	f, err := parseFixed(path, data)
	if err != nil {
		return nil, err
	}
	for _, given := range f.file.Settings {
		if e := f.entries[given.Key]; e.prepare != nil {
			if _, err := e.prepare(e.value); err != nil {
				return nil, hint.With(fmt.Errorf("%s: %s: %w", e.fixedAt, e.key, err), "correct the value, or install the file that it names first")
			}
		}
	}
	defaults, err := parse("", nil)
	if err != nil {
		return nil, err
	}
	return defaults.under(f), nil
}

func parseFixed(path string, data []byte) (*fixed, error) {
	file, err := org.Parse(path, data)
	if err != nil {
		return nil, err
	}
	f := &fixed{file, map[string]entry{}}
	for _, given := range file.Settings {
		place := fmt.Sprintf("%s:%d", path, given.Line)
		d, err := define(given.Key)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		value, err := d.fromOrg(given.Value)
		if err != nil {
			return nil, hint.With(fmt.Errorf("%s: %s: %w", place, d.key, err), "correct that line, or remove it")
		}
		f.entries[d.key] = entry{definition: d, value: value, source: SourceOrg, fixedAt: place}
	}
	f.closeProxyDetours()
	f.closeSignatureDetours()
	return f, nil
}

func (d definition) fromOrg(raw []byte) (any, error) {
	if d.inert {
		return nil, errors.New("it has no effect here, so fixing it would protect nothing")
	}
	value, err := d.fromJSON(raw)
	if text, _ := value.(string); slices.Contains(ProxyKeys(), d.key) && strings.Contains(text, "@") {
		return nil, errors.New("every user can read this file, so it holds no login; each user adds their own with `sbx settings set`")
	}
	return d.checked(value, err)
}

// pin fixes keys that the file leaves out at their defaults, since they could undo cause.
func (f *fixed) pin(cause string, keys ...string) {
	for _, key := range keys {
		if d, err := define(key); err == nil && !f.has(key) {
			f.entries[key] = entry{definition: d, value: d.fallback, source: SourceOrg, fixedAt: f.entries[cause].fixedAt}
		}
	}
}

func (f *fixed) has(key string) bool { return f.entries[key].source == SourceOrg }

func (f *fixed) closeProxyDetours() {
	for _, traffic := range []string{".sandbox", ".daemon"} {
		cause := Proxy + traffic
		if text, _ := f.entries[cause].value.(string); text == "" {
			cause = Proxy
		}
		for _, key := range []string{NoProxy, Proxy} {
			if f.has(key) {
				f.pin(key, key+traffic)
			}
		}
		if text, _ := f.entries[cause].value.(string); strings.Contains(text, "://") {
			f.pin(cause, NoProxy+traffic, NetworkHosts) // those names are reached directly
		}
	}
	if f.has(NoProxy+".sandbox") && f.has(NoProxy+".daemon") {
		f.pin(NoProxy+".sandbox", NoProxy)
	}
}

func (f *fixed) closeSignatureDetours() {
	if f.entries[KitRequireSignature].value == true {
		f.pin(KitRequireSignature, KitTrustedSigners, KitIgnoreTransparencyLog, SigstoreTrustedRoot)
	}
}

// under returns the settings with the administrator's on top.
func (s *Settings) under(f *fixed) *Settings {
	entries := maps.Clone(s.entries)
	for key, e := range f.entries {
		if own := s.String(key); e.isLoginFor(own) {
			e.value = own
		}
		entries[key] = e
	}
	return newSettings(entries, f.file)
}

// isLoginFor reports whether text is this fixed proxy's own URL with a user's name.
func (e entry) isLoginFor(text string) bool {
	if !slices.Contains(ProxyKeys(), e.key) {
		return false
	}
	address, err := ParseProxyURL(text)
	if err != nil || address.User == nil {
		return false
	}
	address.User = nil
	return address.String() == e.value
}

// CheckUnfixed refuses a value that the administrator's file would overrule.
func CheckUnfixed(key, value string) error {
	f, err := loadFixed()
	if err != nil {
		return err
	}
	e, isFixed := f.entries[key]
	if !isFixed || e.isLoginFor(value) {
		return nil
	}
	next := f.file.Ask() + " to change it"
	if text, _ := e.value.(string); slices.Contains(ProxyKeys(), key) && strings.Contains(text, "://") {
		next += fmt.Sprintf("; to add your login, run: sbx settings set %s %s", key, strings.Replace(text, "://", "://USER@", 1))
	}
	return hint.With(fmt.Errorf("%s is fixed by your organisation, in %s", key, e.fixedAt), "%s", next)
}

// Org returns the administrator's file, which is empty if there is none.
func (s *Settings) Org() *org.File { return cmp.Or(s.org, &org.File{}) }

// Fixed reports whether the administrator's file decides key.
func (s *Settings) Fixed(key string) bool { return s.entries[key].source == SourceOrg }

// FixedAdvice is the next step for a user whom a fixed key stops, in place of
// `sbx settings set`. It is empty if the user can change the key.
func (s *Settings) FixedAdvice(key string) string {
	if !s.Fixed(key) {
		return ""
	}
	return fmt.Sprintf("%s is fixed by your organisation, in %s; %s", key, s.entries[key].fixedAt, s.Org().Ask())
}

// RestoreAdvice is the next step when a file that key names cannot be read.
func (s *Settings) RestoreAdvice(key string) string {
	return cmp.Or(s.FixedAdvice(key), "restore the file, or run: sbx settings unset "+key)
}

// OrgGaps says where the administrator's file protects less than it seems to.
func (s *Settings) OrgGaps() (gaps []string) {
	required := s.Fixed(KitRequireSignature) && s.Bool(KitRequireSignature)
	if s.Fixed(KitTrustedSigners) && !required {
		gaps = append(gaps, fmt.Sprintf("unsigned kits still load; to refuse them, add `%s: true`", KitRequireSignature))
	}
	if s.Fixed(KitAllowedSources) && !s.Fixed(KitAllowLocalKits) && !required {
		gaps = append(gaps, fmt.Sprintf("users can copy a kit from any source and load it from a folder; to refuse that, add `%s: false`", KitAllowLocalKits))
	}
	files := append(s.Strings(NetworkExtraCAs), s.String(SigstoreTrustedRoot))
	for _, signer := range s.Signers() {
		files = append(files, signer.Key)
	}
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return file == "" }) {
		if err := org.CheckOwner(file); err != nil {
			gaps = append(gaps, fmt.Sprintf("users may be able to replace %s: %v", file, err))
		}
		gaps = append(gaps, unreadableByUsers(file)...)
	}
	if s.Org().Path == org.Path() {
		gaps = append(gaps, unreadableByUsers(org.Path())...)
	}
	return gaps
}

func unreadableByUsers(file string) []string {
	if info, err := os.Stat(file); err == nil && info.Mode().Perm()&0o004 == 0 {
		return []string{fmt.Sprintf("users who cannot read %s are stopped; run: sudo chmod a+r '%[1]s'", file)}
	}
	return nil
}
