package spec_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"
	"gopkg.in/yaml.v3"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/spec"
)

const (
	header   = "schemaVersion: \"2\"\nkind: mixin\nname: k\n"
	v1Header = "schemaVersion: \"1\"\nkind: mixin\nname: k\n"
)

var update = flag.Bool("update", false, "rewrite the expected output of migrations")

func ExampleParse() {
	_, problems := spec.Parse([]byte(header+"envronmnt: {}\n"), spec.ParseOptions{})
	fmt.Println(problems)
	// Output: spec.yaml:4:1: envronmnt: unknown key; did you mean "environment"?
}

func TestEncodingsReadAlike(t *testing.T) {
	clean := header + "setup:\n  install:\n    - command: |\n        echo é\n        true\nenvironment: {variables: {PATH: x}}\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"clean": clean, "CRLF": crlf, "BOM": "\ufeff" + clean, "UTF-16": utf16} {
		parsed, problems := spec.Parse([]byte(text), spec.ParseOptions{})
		if parsed == nil || parsed.Setup.Install[0].Command != "echo é\ntrue\n" || len(problems) != 1 || problems[0].Line != 9 || problems[0].Column != 27 {
			t.Errorf("%s: %+v, %v", name, parsed, problems)
		}
	}
}

func TestLimits(t *testing.T) {
	for want, body := range map[string]string{
		"larger than 1 MiB":           strings.Repeat("#", spec.MaxBytes),
		"4 MiB of text":               "licenses: [&a " + strings.Repeat("x", 500_000) + strings.Repeat(", *a", 10) + "]",
		"longer than 256 bytes":       strings.Repeat("k", 300) + ": 1",
		"line 4 is not valid":         "description: caf\xe9",
		"more problems are not shown": "permissions: {network: {allow: [" + strings.Repeat("a/b, ", 300) + "], deny: [a/b]}}",
	} {
		parsed, problems := spec.Parse([]byte(header+body), spec.ParseOptions{})
		if parsed != nil || !strings.Contains(problems.Error(), want) {
			t.Errorf("want %q, got: %.300v", want, problems.Error())
		}
	}
}

// addSeeds adds every spec among the vectors, of both versions.
func addSeeds(f *testing.F) {
	f.Helper()
	vectors, _ := filepath.Glob("../testdata/kits/*.txtar")
	for _, path := range append(vectors, "testdata/migrate.txtar") {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for _, file := range archive.Files {
			if strings.HasSuffix(file.Name, ".yaml") {
				f.Add(file.Data)
			}
		}
	}
}

// FuzzParse checks that every problem has a place and is safe to print, and
// that a valid spec means the same when it is written out and read again.
func FuzzParse(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, problems := spec.Parse(data, spec.ParseOptions{})
		if (parsed == nil) != problems.Invalid() {
			t.Fatalf("spec %v with problems %v", parsed, problems)
		}
		for _, problem := range problems {
			if problem.Message == "" || (problem.Field != "" && (problem.Line < 1 || problem.Column < 1)) || strings.ContainsAny(problem.String(), "\n\x1b") {
				t.Fatalf("bad problem %#v", problem)
			}
		}
		if parsed != nil {
			checkMarshal(t, parsed)
		}
	})
}

func TestSetsTellsEmptyFromAbsent(t *testing.T) {
	parsed := mustParse(t, `{schemaVersion: "2", kind: sandbox, name: k, extends: shell, description: "", version: null,
  security: {privileged: false}, sandbox: {command: []}, environment: {variables: {A: ""}}}`, nil)
	for _, s := range append(checkMarshal(t, parsed), parsed) {
		for path, want := range map[string]bool{
			"description": true, "security.privileged": true, "sandbox.command": true, "sandbox.command.default": true, "environment.variables.A": true,
			"version": false, "sandbox.entrypoint": false, "sandbox.command.interactive": false, "environment.variables.B": false,
		} {
			if s.Sets(path) != want {
				t.Errorf("Sets(%q) is not %v", path, want)
			}
		}
	}
	if got := parsed.Problem("sandbox.image", "100% locked").String(); got != "spec.yaml:2:34: sandbox.image: 100% locked" {
		t.Error(got)
	}
}

// checkMarshal returns what a spec's JSON and YAML read back as.
func checkMarshal(t rapid.TB, parsed *spec.Spec) (copies []*spec.Spec) {
	t.Helper()
	for _, marshal := range []func(any) ([]byte, error){json.Marshal, yaml.Marshal} {
		text, err := marshal(parsed)
		if err != nil {
			t.Fatal(err)
		}
		again := mustParse(t, string(text), parsed.ArgValues)
		if diff := diffSpecs(parsed, again); diff != "" {
			t.Fatalf("%s\nreads back differently:\n%s", text, diff)
		}
		copies = append(copies, again)
	}
	return copies
}

// diffSpecs compares models, in which a v1 mixin's extends is requires.agent.
func diffSpecs(want, got *spec.Spec) string {
	model := *want
	if model.Kind == spec.KindMixin && model.Extends != "" {
		model.Extends, model.Requires.Agent = "", model.Extends
	}
	return cmp.Diff(&model, got, cmpopts.IgnoreUnexported(spec.Spec{}))
}

func parseWith(text string, values map[string]string) (*spec.Spec, spec.Problems) {
	return spec.Parse([]byte(text), spec.ParseOptions{Args: func(_, name string) (string, bool) {
		value, given := values[name]
		return value, given
	}})
}

func mustParse(t rapid.TB, text string, values map[string]string) *spec.Spec {
	t.Helper()
	parsed, problems := parseWith(text, values)
	if parsed == nil {
		t.Fatalf("%s\n%v", text, problems)
	}
	return parsed
}
