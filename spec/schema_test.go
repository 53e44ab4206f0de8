package spec

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/yamltree"
)

type jsonObject = map[string]any

// TestSchemasMatchTheTypes is inside the package to see the types of v1.
func TestSchemasMatchTheTypes(t *testing.T) {
	for file, goType := range map[string]reflect.Type{"kit-v2": reflect.TypeFor[Spec](), "kit-v1": reflect.TypeFor[v1Spec]()} {
		data, err := os.ReadFile("../schemas/" + file + ".schema.json")
		if err != nil {
			t.Fatal(err)
		}
		var schema jsonObject
		if err := json.Unmarshal(data, &schema); err != nil {
			t.Fatal(err)
		}
		schemaWalk{t, schema["definitions"].(jsonObject)}.compare(file, goType, schema)
	}
}

type schemaWalk struct {
	t           *testing.T
	definitions jsonObject
}

// forms returns a schema's alternatives by JSON type. It lists the alternative
// for a placeholder under that word.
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
	switch types := schema["type"].(type) {
	case string:
		forms[types] = schema
	case []any:
		for _, name := range types {
			forms[name.(string)] = schema
		}
	}
	delete(forms, "null")
	return forms
}

func (w schemaWalk) compare(field string, goType reflect.Type, schema jsonObject) {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	goForms := []reflect.Type{goType}
	if goType == reflect.TypeFor[Command]() {
		goForms = append(goForms, reflect.TypeFor[[]string]())
	} else if reflect.PointerTo(goType).Implements(reflect.TypeFor[twoForms]()) {
		goForms = []reflect.Type{goType.Field(0).Type, goType.Field(1).Type}
	}
	forms := w.forms(schema)
	for _, goForm := range goForms {
		name := map[reflect.Kind]string{
			reflect.Struct: "object", reflect.Map: "object", reflect.Slice: "array", reflect.String: "string",
			reflect.Bool: "boolean", reflect.Int: "integer", reflect.Float64: "number",
		}[goForm.Kind()]
		if forms[name] == nil {
			w.t.Errorf("%s: the schema takes no %s", field, name)
			return
		}
		w.compareContent(field, goForm, forms[name])
		delete(forms, name)
	}
	switch goType.Kind() {
	case reflect.String:
		// Any scalar is read as its text.
		maps.DeleteFunc(forms, func(name string, _ jsonObject) bool { return name != "object" && name != "array" })
	case reflect.Bool, reflect.Int, reflect.Float64:
		if want := strings.HasPrefix(field, "kit-v2") && !strings.HasPrefix(field, "kit-v2.args"); want != (forms["placeholder"] != nil) {
			w.t.Errorf("%s: taking a placeholder should be %v", field, want)
		}
		delete(forms, "placeholder")
	}
	for name := range forms {
		w.t.Errorf("%s: only the schema takes %s", field, name)
	}
}

func (w schemaWalk) compareContent(field string, goType reflect.Type, schema jsonObject) {
	switch goType.Kind() {
	case reflect.Slice:
		w.compare(field+"[]", goType.Elem(), schema["items"].(jsonObject))
	case reflect.Map:
		if goType.Elem().Kind() != reflect.Interface {
			w.compare(field+".*", goType.Elem(), schema["additionalProperties"].(jsonObject))
		}
	case reflect.Struct:
		keys, properties := yamltree.Keys(goType), schema["properties"].(jsonObject)
		if want, got := slices.Sorted(maps.Keys(keys)), slices.Sorted(maps.Keys(properties)); !slices.Equal(want, got) || schema["additionalProperties"] != false {
			w.t.Errorf("%s: the schema should take exactly %v, and lists %v", field, want, got)
			return
		}
		for key, index := range keys {
			if properties[key].(jsonObject)["description"] == nil {
				w.t.Errorf("%s.%s has no description", field, key)
			}
			w.compare(field+"."+key, goType.Field(index).Type, properties[key].(jsonObject))
		}
	}
}
