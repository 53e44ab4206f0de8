package envfile

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/schemas"
)

type jsonObject = map[string]any

func readSchema(t *testing.T) (schema jsonObject) {
	must(t, json.Unmarshal([]byte(schemas.Environment()), &schema))
	return schema
}

func TestSchemaMatchesTheTypesAndTheReference(t *testing.T) {
	schema := readSchema(t)
	page, err := os.ReadFile("../../" + reference)
	must(t, err)
	schemaWalk{t, schema["definitions"].(jsonObject), string(page), map[reflect.Type]bool{}}.compare("", reflect.TypeFor[File](), schema)
}

type schemaWalk struct {
	t           *testing.T
	definitions jsonObject
	page        string
	open        map[reflect.Type]bool
}

// forms returns a schema's alternatives by JSON type, and a placeholder under that word.
func (w schemaWalk) forms(schema jsonObject) map[string]jsonObject {
	if ref, ok := schema["$ref"].(string); ok {
		name := strings.TrimPrefix(ref, "#/definitions/")
		if name == "placeholder" {
			return map[string]jsonObject{name: schema}
		}
		return w.forms(w.definitions[name].(jsonObject))
	}
	forms := map[string]jsonObject{}
	alternatives, _ := schema["anyOf"].([]any)
	for _, alternative := range alternatives {
		maps.Copy(forms, w.forms(alternative.(jsonObject)))
	}
	types, _ := schema["type"].([]any)
	for _, name := range append(types, schema["type"]) {
		if name, ok := name.(string); ok {
			forms[name] = schema
		}
	}
	return forms
}

func (w schemaWalk) compare(field string, goType reflect.Type, schema jsonObject) {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	switch goType {
	case reflect.TypeFor[Manifest]():
		goType = reflect.TypeFor[writtenManifest]()
	case reflect.TypeFor[Size](), reflect.TypeFor[time.Duration](), reflect.TypeFor[Refresh](), reflect.TypeFor[fs.FileMode](), reflect.TypeFor[MemoryStore]():
		goType = reflect.TypeFor[string]()
	}
	name := map[reflect.Kind]string{
		reflect.Struct: "object", reflect.Map: "object", reflect.Slice: "array", reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer",
	}[goType.Kind()]
	forms := w.forms(schema)
	form := forms[name]
	switch {
	case form == nil:
		w.t.Errorf("%s: the schema takes no %s", field, name)
	case name == "boolean", name == "integer":
		if want := !strings.HasPrefix(field, "args."); want != (forms["placeholder"] != nil) {
			w.t.Errorf("%s: taking a placeholder should be %v", field, want)
		}
	case name == "array":
		w.compare(field+"[]", goType.Elem(), form["items"].(jsonObject))
	case goType.Kind() == reflect.Map:
		w.compare(field+".*", goType.Elem(), form["additionalProperties"].(jsonObject))
	case name == "object" && !w.open[goType]:
		w.open[goType] = true
		defer delete(w.open, goType)
		keys, properties := yamltree.Keys(goType), form["properties"].(jsonObject)
		if want, got := slices.Sorted(maps.Keys(keys)), slices.Sorted(maps.Keys(properties)); !slices.Equal(want, got) || form["additionalProperties"] != false {
			w.t.Fatalf("%s: the schema must take only %v, and has %v", field, want, got)
		}
		for key, index := range keys {
			if !strings.Contains(w.page, key+"`") {
				w.t.Errorf("%s does not describe %s", reference, yamltree.Child(field, key))
			}
			w.compare(yamltree.Child(field, key), goType.Field(index).Type, properties[key].(jsonObject))
		}
	}
}

func TestSchemaAgreesOnFiles(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	must(t, compiler.AddResource("sbxenv.schema.json", readSchema(t)))
	schema, err := compiler.Compile("sbxenv.schema.json")
	must(t, err)
	check := func(data []byte) error {
		var value any
		must(t, yaml.Unmarshal(data, &value))
		return schema.Validate(value)
	}
	for path, archive := range vectors(t) {
		for _, file := range archive.Files {
			if want := archive.Files[len(archive.Files)-1]; !strings.Contains(path, "bad-") && strings.Contains(string(want.Data), "] /"+file.Name+"\n") {
				if err := check(file.Data); err != nil {
					t.Errorf("%s: %s: %v", path, file.Name, err)
				}
			}
		}
	}
	for _, text := range []string{
		"agnet: a", "sandboxOptions: {cpus: many}", "sandboxOptions: {ttl: 1d}", "ports: [80]", "memoryStores: ['a:all']",
		"manifest: {entries: {a: {content: x, mode: '4755'}}}", "manifest: {mounts: [{source: 'ftp://a', path: a}]}",
	} {
		if _, err := parseText(minimal + text); err == nil || check([]byte(text)) == nil {
			t.Errorf("%s: sbx or the schema takes it", text)
		}
	}
	page, err := os.ReadFile("../../" + reference)
	must(t, err)
	for _, block := range strings.Split(string(page), "```yaml\n")[1:] {
		example, _, _ := strings.Cut(block, "```")
		_, err := parseText(example)
		must(t, errors.Join(err, check([]byte(example))))
	}
}
