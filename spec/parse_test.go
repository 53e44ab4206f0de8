package spec_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"
	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/spec"
)

const header = "schemaVersion: \"2\"\nkind: mixin\nname: k\n"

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

// FuzzParse checks that every problem has a place and is safe to print, and
// that a valid spec means the same when it is written out and read again.
func FuzzParse(f *testing.F) {
	vectors, _ := filepath.Glob("../testdata/kits/*.txtar")
	for _, path := range vectors {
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
		if parsed == nil {
			return
		}
		first := mustJSON(t, parsed)
		var tree any
		if err := json.Unmarshal(first, &tree); err != nil {
			t.Fatal(err)
		}
		text, err := yaml.Marshal(quoted(tree))
		if err != nil {
			t.Fatal(err)
		}
		again, problems := spec.Parse(text, spec.ParseOptions{})
		if again == nil || string(mustJSON(t, again)) != string(first) {
			t.Fatalf("%s\nreads back as %+v: %v", text, again, problems)
		}
	})
}

// quoted builds a node whose text is all in double quotes, the one style that
// the YAML library writes faithfully for any string.
func quoted(value any) *yaml.Node {
	node := &yaml.Node{}
	switch value := value.(type) {
	case string:
		node.Kind, node.Style, node.Value = yaml.ScalarNode, yaml.DoubleQuotedStyle, value
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, quoted(item))
		}
	case map[string]any:
		node.Kind = yaml.MappingNode
		for key, item := range value {
			node.Content = append(node.Content, quoted(key), quoted(item))
		}
	case nil:
		node.Kind, node.Value = yaml.ScalarNode, "null"
	default:
		node.Kind, node.Value = yaml.ScalarNode, fmt.Sprint(value)
	}
	return node
}

func mustJSON(t *testing.T, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
