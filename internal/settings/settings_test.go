package settings

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"

	"github.com/sbx/sbx/internal/hint"
)

func newFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "réglages 1.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, path string, env map[string]string) *Settings {
	t.Helper()
	s, err := Load(path, Overrides(func(name string) string { return env[name] }))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func set(t *testing.T, path, key, value string) string {
	t.Helper()
	warning, err := Set(path, key, value)
	if err != nil {
		t.Fatal(err)
	}
	return warning
}

func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func TestVariableBeatsFileBeatsDefault(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "settings.json")
	expect := func(env map[string]string, value, source string) {
		t.Helper()
		if r, err := load(t, path, env).Record(TemplateSource); r.Text() != value || r.Source != source {
			t.Errorf("got %+v, %v; want %s from %s", r, err, value, source)
		}
	}
	expect(nil, "auto", "default")
	set(t, path, TemplateSource, "Local\r")
	expect(nil, "local", "override")
	expect(map[string]string{"SBX_TEMPLATE_SOURCE": "pull"}, "pull", "env")
	if err := Unset(path, TemplateSource); err != nil {
		t.Fatal(err)
	}
	expect(nil, "auto", "default")
	if _, err := Load(path, map[string]string{"SBX_TEMPLATE_SOURCE": "x"}); !strings.Contains(hint.Of(err), "SBX_TEMPLATE_SOURCE") {
		t.Errorf("bad variable: %v", err)
	}
}

func TestWhatGetPrintsCanBeSet(t *testing.T) {
	path := newFile(t, "")
	for _, before := range load(t, path, nil).Records(true) {
		set(t, path, before.Key, before.Text())
		if after, _ := load(t, path, nil).Record(before.Key); !reflect.DeepEqual(after.Value, before.Default) {
			t.Errorf("%s: %#v became %#v", before.Key, before.Default, after.Value)
		}
	}
}

func TestBadValuesChangeNothing(t *testing.T) {
	path := newFile(t, "")
	for key, values := range map[string][]string{
		TemplateSource:      {"", "remote"},
		LogRetentionRecords: {"0", "-1", "1.5", "ten", "null", "99999999999999999999"},
		NetworkHosts: {"null", "[]", `{"a": 1}`, `{"a": "b"}`, `{"*.a": "::1"}`, `{"a:1": "::1"}`, `{"": "::1"}`,
			`{"127.0.0.2": "::1"}`, `{"a": "::1%lo"}`, `{"a": "::1", "A.": "127.0.0.1"}`},
		NetworkExtraCAs:     {"a.pem", `["missing.pem"]`, `[""]`, fmt.Sprintf("[%q]", path)},
		KitRequireSignature: {"perhaps"},
		KitAllowedSources:   {"docker.io/", `[""]`, `["example.test/*"]`, `["/srv/kits"]`, `["a.test, b.test"]`},
		KitTrustedSigners: {"null", "{}", "[{}]", "[] x", `[{"identity": "a"}]`, `[{"issuer": "a"}]`, `[{"identity": "a", "issuer": "b", "other": "c"}]`,
			`[{"key": "missing.pub"}]`, `[{"key": "settings_test.go"}]`},
	} {
		for _, value := range values {
			if _, err := Set(path, key, value); hint.Of(err) == "" || read(path) != "" {
				t.Fatalf("%s = %s: got %v", key, value, err)
			}
		}
	}
}

func TestHostsAndCertificatesAreNormalised(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("private")}))
	ca := newFile(t, "\ufeff"+strings.ReplaceAll(certificate+key, "\n", "\r\n"))
	t.Chdir(filepath.Dir(ca))
	path := newFile(t, "")
	set(t, path, NetworkExtraCAs, fmt.Sprintf("[%q, %q]", filepath.Base(ca), ca))
	set(t, path, NetworkHosts, `{"API.Example.test.": "::ffff:127.0.0.1"}`)
	s := load(t, path, nil)
	if got := s.Strings(NetworkExtraCAs); !reflect.DeepEqual(got, []string{ca}) {
		t.Errorf("CAs: %v", got)
	}
	if got := s.Hosts(); len(got) != 1 || got["api.example.test"] != netip.MustParseAddr("127.0.0.1") {
		t.Errorf("hosts: %v", got)
	}
	if got, err := ReadCertificates(ca); string(got) != certificate {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestKeysOfDockersSbxWarn(t *testing.T) {
	path := newFile(t, "")
	for _, c := range [][3]string{
		{"proxy.sshDirect", "true", "NOT enforced"},
		{"platform.images.registryMirror", "http://proxy.example.test", "NOT enforced"},
		{"feature.ssh", "true", "no effect"},
	} {
		if got := set(t, path, c[0], c[1]); !strings.Contains(got, c[2]) {
			t.Errorf("%s: %q", c[0], got)
		}
	}
	s := load(t, path, nil)
	if got := s.Warnings(); len(got) != 2 {
		t.Errorf("warnings: %q", got)
	}
	if listed, all := fmt.Sprint(s.Records(false)), fmt.Sprint(s.Records(true)); strings.Contains(listed, "feature.ssh") || !strings.Contains(all, "feature.ssh") {
		t.Errorf("listed %s\nall %s", listed, all)
	}
}

func TestUnknownKeysSuggest(t *testing.T) {
	for key, want := range map[string]string{"templte.source": TemplateSource, "network.extracas": NetworkExtraCAs, "hosts": NetworkHosts, "": "--all"} {
		path := newFile(t, "")
		_, err := Set(path, key, "x")
		if !errors.Is(err, ErrUnknownKey) || !strings.Contains(hint.Of(err), want) || !errors.Is(Unset(path, key), ErrUnknownKey) {
			t.Errorf("%q: %v: %s", key, err, hint.Of(err))
		}
	}
}

func TestDamagedFilesNameTheLineAndStay(t *testing.T) {
	for content, want := range map[string]string{
		"{\n\"version\": 1,\n}":                  ":3:",
		"[]":                                     ":1:",
		"null":                                   "version",
		"{\"version\": 1,\n\"settings\": null}":  ":2:",
		`{"version": 1, "secret.store": "file"}`: "belongs inside",
		`{"version": 2}`:                         "newer release",
	} {
		path := newFile(t, content)
		if _, err := Load(path, nil); hint.Of(err) == "" || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", content, err)
		}
		if _, err := Set(path, SecretStore, "file"); err == nil || read(path) != content {
			t.Errorf("%s was overwritten", content)
		}
	}
}

func TestRepairKeepsUnknownKeys(t *testing.T) {
	content, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().
		String("{\"version\": 1, \"note\": \"mine\", \"settings\": {\r\n\"secret.store\": 7, \"from.future\": 12345678901234567890}}")
	path := newFile(t, content)
	if _, err := Load(path, nil); !strings.Contains(fmt.Sprint(err), ":2: secret.store") {
		t.Fatalf("got %v", err)
	}
	set(t, path, SecretStore, "file")
	if got := read(path); load(t, path, nil).String(SecretStore) != "file" || !strings.Contains(got, "12345678901234567890") || !strings.Contains(got, "mine") {
		t.Errorf("got %s", got)
	}
}

func TestWatcherSeesSimultaneousEdits(t *testing.T) {
	path := newFile(t, "")
	watcher := NewWatcher(path)
	before, _ := watcher.Current()
	if again, err := watcher.Current(); again != before || err != nil {
		t.Fatalf("an unchanged file gave new settings: %v", err)
	}
	var group errgroup.Group
	for i := range 10 {
		group.Go(func() error { _, err := Set(path, fmt.Sprint("feature.f", i), "on"); return err })
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	if after, err := watcher.Current(); err != nil || len(after.Records(true)) != len(before.Records(true))+10 {
		t.Fatalf("%v: %s", err, read(path))
	}
}

func TestManualListsTheDefinitions(t *testing.T) {
	manual := read("../../docs/settings.md")
	for _, d := range definitions() {
		want := "`" + d.key + "`"
		if !d.inert {
			variable := ""
			if d.variable != "" {
				variable = "`" + d.variable + "` "
			}
			want = fmt.Sprintf("| %s | `%s` | %s| %s |", want, Record{Value: d.fallback}.Text(), variable, d.description)
		}
		if (!d.inert || d.unenforced != "") && !strings.Contains(manual, want) {
			t.Errorf("docs/settings.md lacks: %s", want)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add(`{"version":1,"settings":{"network.hosts":{"A.test.":"::1"},"kit.trustedSigners":[{"key":"k"}],"proxy":"p"}}`)
	f.Fuzz(func(t *testing.T, content string) {
		s, err := parse("file", []byte(content))
		if err != nil {
			if hint.Of(err) == "" {
				t.Fatalf("no next step for %v", err)
			}
			return
		}
		s.Warnings()
		for name, address := range s.Hosts() {
			if !address.IsValid() || name != strings.ToLower(name) {
				t.Fatalf("accepted %q: %v", name, address)
			}
		}
	})
}
