package schemas_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/schemas"
	"github.com/sbx/sbx/spec"
)

// checker returns what an editor would say of a spec.
func checker(t *testing.T) func(data []byte) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("kit.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(data []byte) error {
		var document yaml.Node
		if err := yaml.Unmarshal(data, &document); err != nil {
			return err
		}
		// Editors read YAML 1.2, where a date is text.
		for pending := []*yaml.Node{&document}; len(pending) > 0; pending = append(pending[1:], pending[0].Content...) {
			if pending[0].Tag == "!!timestamp" {
				pending[0].Tag = "!!str"
			}
		}
		var value any
		if err := document.Decode(&value); err != nil {
			return err
		}
		return schema.Validate(value)
	}
}

func TestEmbeddedSchemaWorksAlone(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "spec.schema.json")
	if err := os.WriteFile(saved, []byte(schemas.KitV2()), 0o600); err != nil {
		t.Fatal(err)
	}
	schema, err := jsonschema.NewCompiler().Compile(saved)
	if err != nil {
		t.Fatal(err)
	}
	for version, want := range map[string]bool{"2": true, "1": false} {
		if err := schema.Validate(map[string]any{"schemaVersion": version, "kind": "mixin", "name": "k"}); (err == nil) != want {
			t.Errorf("version %s: want valid=%v, got %v", version, want, err)
		}
	}
}

func TestShippedKitsPass(t *testing.T) {
	check := checker(t)
	for _, root := range []string{"../examples", "../kit/builtin"} {
		checked := 0
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.Name() != "spec.yaml" {
				return err
			}
			data, err := os.ReadFile(path)
			checked++
			if err := check(data); err != nil {
				t.Errorf("%s: %v", path, err)
			}
			return err
		})
		if err != nil || checked == 0 {
			t.Errorf("%s has %d specs: %v", root, checked, err)
		}
	}
}

func TestValidSpecsPass(t *testing.T) {
	specs := map[string][]byte{}
	vectors, _ := filepath.Glob("../testdata/kits/*.txtar")
	for _, path := range append(vectors, "../spec/testdata/migrate.txtar") {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			specs[path+"/"+file.Name] = file.Data
		}
	}
	// Other people's kits are kept beside the repository, if at all.
	others, _ := filepath.Glob("../../shared/kits/*/*/spec.yaml")
	for _, path := range others {
		specs[path], _ = os.ReadFile(path)
	}
	check, checked := checker(t), 0
	for name, data := range specs {
		if parsed, _ := spec.Parse(data, spec.ParseOptions{}); parsed != nil {
			checked++
			if err := check(data); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	if checked == 0 {
		t.Error("no vector holds a valid spec")
	}
}

func TestSchemasAgreeWithTheParser(t *testing.T) {
	check := checker(t)
	const (
		mixin   = "schemaVersion: '2'\nkind: mixin\nname: k\n"
		sandbox = "schemaVersion: '2'\nkind: sandbox\nname: k\n"
		v1      = "schemaVersion: '1'\nkind: mixin\nname: k\n"
		args    = "args: {n: {default: 644}, b: {default: true}, p: {default: udp}}\n"
	)
	// Each case is valid with the first of the two values, and invalid with the second.
	for _, c := range []struct{ text, valid, invalid string }{
		{"schemaVersion: @\nkind: mixin\nname: k", "2", "3"},
		{"schemaVersion: 2\nkind: @\nname: k\nextends: shell", "sandbox", "agent"},
		{"schemaVersion: 1\nkind: @\nname: k\nextends: shell", "agent", "workload"},
		{"schemaVersion: 2\nkind: mixin\nname: @", "a-1", "a-"},
		{"schemaVersion: @\nkind: mixin\nname: k\nextends: claude", "1", "2"},
		{mixin + "@: {}", "setup", "commands"},
		{v1 + "@: {}", "commands", "setup"},
		{mixin + "@: {}", "security", "sandbox"},
		{sandbox + "@: shell", "extends", "description"},
		{sandbox + "extends: shell\nrequires: {@}", "", "agent: shell"},
		{sandbox + "sandbox: {image: i, command: @}", "{interactive: []}", "run"},
		{sandbox + "sandbox: {image: i, resources: {memory: @}}", "1.5GiB", "lots"},
		{sandbox + "sandbox: {image: i, resources: {cpu: @}}", "0.5", "-1"},
		{mixin + "locked: [@]", "sandbox.image", "Sandbox"},
		{mixin + "licenses: [MIT, @]", "ISC", "MIT"},
		{mixin + "args: {a: {default: x, required: @}}", "false", "true"},
		{mixin + "args: {@: {default: x}}", "a-b", "a.b"},
		{mixin + "ports: [{container: @}]", "65535", "65536"},
		{mixin + "ports: [{container: 1, protocol: @}]", "udp", "sctp"},
		{mixin + "volumes: [{path: @}]", "/a", "a"},
		{mixin + "volumes: [{path: /a, type: @}]", "tmpfs", "block"},
		{mixin + "volumes: [{path: /a, mode: @}]", "0755", "'0789'"},
		{mixin + "environment: {variables: {@: 1.20}}", "_A", "1A"},
		{mixin + "setup: {startup: [{command: @}]}", "[a]", "[]"},
		{mixin + "credentials: [{service: a, apiKey: {inject: [{domain: a, scheme: @}]}}]", "bearer", "digest"},
		{mixin + args + "ports:\n- container: @", "${{ kit.args.n }}", "${{ github.port }}"},
		{mixin + args + "ports:\n- container: 1\n  protocol: @", "${{ kit.args.p }}", "p"},
		{mixin + args + "security:\n  privileged: @", "${{kit.args.b}}", "b"},
		{v1 + "volumes: {/a: @}", "1g", "big"},
		{v1 + "credentials: {sources: {a: {priority: @}}}", "env-first", "last"},
	} {
		for value, want := range map[string]bool{c.valid: true, c.invalid: false} {
			text := []byte(strings.ReplaceAll(c.text, "@", value))
			parsed, problems := spec.Parse(text, spec.ParseOptions{})
			if err := check(text); (err == nil) != want || (parsed != nil) != want {
				t.Errorf("%s\nwant valid=%v; the schema says %v, and the parser %v", text, want, err, problems)
			}
		}
	}
}
