package org

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/policy"
)

const sample = `version: 1
contact: Zoë
settings:
  kit.requireSignature: true
mixins:
  - /opt/kits/base/
  - {kit: "registry.example.com/team/kit:1", args: {release: 1.10}}
deny:
  - {name: uploads, hosts: [example.com], methods: [put]}
`

func TestParseReadsEveryEncoding(t *testing.T) {
	want := &File{
		Path: "org.yaml", Contact: "Zoë", Settings: []Setting{{"kit.requireSignature", []byte("true"), 4}},
		Mixins: []Mixin{{"/opt/kits/base", map[string]string{}, 6}, {"registry.example.com/team/kit:1", map[string]string{"release": "1.10"}, 7}},
		Deny: []policy.Rule{{
			ID: "org:uploads", Name: "uploads", Effect: policy.Deny, Source: policy.SourceOrg, Resources: []string{"example.com"}, Methods: []string{"PUT"},
		}},
	}
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + sample)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{sample, "\ufeff" + sample, strings.ReplaceAll(sample, "\n", "\r\n"), string(wide)} {
		if got, err := Parse("org.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestParseNamesTheLineAndTheCause(t *testing.T) {
	const head = "version: 1\n"
	for text, want := range map[string]string{
		"":                                     ":1: the file is empty",
		"deny: []":                             ":1: version must be 1",
		"version: 2\nfuture: true":             ":1: the file is for a newer release",
		head + "denny: []":                     `:2: the file has no key "denny"`,
		head + "deny: []\ndeny: []":            `:3: "deny" is given twice`,
		head + "---\ndeny: []":                 ":2: the file holds a second YAML document",
		head + "deny: example.com":             ":2: deny must be a list",
		head + "deny: [{hosts: [a.test]}]":     ":2: a deny rule needs a name",
		head + "deny: [{name: a}]":             ":2: deny rule a names no host",
		head + "deny: [{name: a, hosts: [~]}]": ":2: ",
		head + "mixins: [./base]":              ":2: a mixin must be",
		head + "mixins: [/a, /a/]":             ":2: this mixin is given twice",
		head + "contact: &a x\nmixins: [*a]":   ":3: aliases are not supported",
	} {
		if _, err := Parse("org.yaml", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), "org.yaml"+want) || hint.Of(err) == "" {
			t.Errorf("%q: got %v, want %s and a next step", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := Parse("org.yaml", data); err == nil {
			if _, err := policy.Compile(file.Deny); err != nil {
				t.Fatalf("accepted rules that do not compile: %v", err)
			}
		}
	})
}

func TestNoVariableMovesTheFile(t *testing.T) {
	for _, name := range []string{"HOME", "SBX_HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_SBX_TEST_ORG"} {
		t.Setenv(name, t.TempDir())
	}
	if path := Path(); path != "/etc/sbx/org.yaml" && path != "/Library/Application Support/sbx/org.yaml" {
		t.Errorf("the file is at %s", path)
	}
}

func TestCheckOwner(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(path string) error
		want  string
	}{
		"sound":           {func(string) error { return nil }, ""},
		"absent":          {os.Remove, ""},
		"writable file":   {func(path string) error { return os.Chmod(path, 0o664) }, "can be written by others"},
		"writable folder": {func(path string) error { return os.Chmod(filepath.Dir(path), 0o777) }, "can be written by others"},
		"dangling folder": {func(path string) error {
			_ = os.RemoveAll(filepath.Dir(path)) // Symlink fails if this has
			return os.Symlink("gone", filepath.Dir(path))
		}, "no such file"},
	} {
		path := filepath.Join(t.TempDir(), "sbx", "org.yaml")
		for _, err := range []error{os.Mkdir(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644), c.spoil(path)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if err := CheckOwner(path); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
