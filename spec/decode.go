package spec

import (
	"fmt"
	"math"
	"reflect"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/spec/internal/yamltree"
)

// decode stores node in out and records where each field is. Unlike the YAML
// library's decoder it names the column and field of every mistake.
func decode(node *yaml.Node, field string, out reflect.Value, r *report) {
	if out.Kind() == reflect.Pointer {
		out.Set(reflect.New(out.Type().Elem()))
		out = out.Elem()
	}
	if forms, ok := out.Addr().Interface().(twoForms); ok {
		out = forms.formOf(node)
	}
	if out.Type() == reflect.TypeFor[Command]() && node.Kind != yaml.MappingNode {
		out = out.FieldByName("Default")
		r.spec.places[field+".default"] = r.spec.places[field]
	}
	switch kind := out.Kind(); {
	case kind == reflect.Struct && node.Kind == yaml.MappingNode:
		decodeStruct(node, field, out, r)
	case kind == reflect.Map && node.Kind == yaml.MappingNode:
		decodeMap(node, field, out, r)
	case kind == reflect.Slice && node.Kind == yaml.SequenceNode:
		out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			r.spec.places[yamltree.Item(field, i)] = placeOf(item)
			decode(item, yamltree.Item(field, i), out.Index(i), r)
		}
	case kind == reflect.Interface:
		if value := freeForm(node); value != nil {
			out.Set(reflect.ValueOf(value))
		}
	case !decodeScalar(node, out):
		r.errorf(field, "%s", mismatch(node, field, out.Type()))
		r.unreadable[field] = true
	}
}

func decodeStruct(node *yaml.Node, field string, out reflect.Value, r *report) {
	keys := keysOf(out.Type())
	for key, value := range yamltree.Pairs(node) {
		child := yamltree.Child(field, key.Value)
		index, known := keys[key.Value]
		if !known {
			message, meant := explainUnknownKey(field, key.Value, keys, r.spec.v1)
			r.errorAt(placeOf(key), child, message)
			if meant != "" && yamltree.Lookup(node, meant) == nil {
				r.unreadable[yamltree.Child(field, meant)] = true
			}
			continue
		}
		// The args block is decoded before the rest, by resolveArgs.
		if child != "args" && !isAbsent(value, out.Field(index).Kind()) {
			r.spec.places[child] = placeOf(key)
			decode(value, child, out.Field(index), r)
		}
	}
}

func decodeMap(node *yaml.Node, field string, out reflect.Value, r *report) {
	out.Set(reflect.MakeMap(out.Type()))
	for key, value := range yamltree.Pairs(node) {
		child := yamltree.Child(field, key.Value)
		r.spec.places[child] = placeOf(key)
		element := reflect.New(out.Type().Elem()).Elem()
		if !isNull(value) {
			decode(value, child, element, r)
		}
		out.SetMapIndex(reflect.ValueOf(key.Value), element)
	}
}

func decodeScalar(node *yaml.Node, out reflect.Value) bool {
	if node.Kind != yaml.ScalarNode || isNull(node) {
		return false
	}
	switch out.Kind() {
	case reflect.String:
		// The text as written, so that 1.20 and 0644 keep their zeros.
		out.SetString(node.Value)
		return !strings.ContainsRune(node.Value, 0)
	case reflect.Int:
		return node.ShortTag() == "!!int" && node.Decode(out.Addr().Interface()) == nil
	case reflect.Bool, reflect.Float64:
		return node.Decode(out.Addr().Interface()) == nil
	default:
		return false
	}
}

// freeForm converts a node to a value that JSON can hold.
func freeForm(node *yaml.Node) any {
	switch {
	case node.Kind == yaml.MappingNode:
		object := map[string]any{}
		for key, value := range yamltree.Pairs(node) {
			object[key.Value] = freeForm(value)
		}
		return object
	case node.Kind == yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			list[i] = freeForm(item)
		}
		return list
	case isNull(node), node.Tag == blankTag:
		return nil
	}
	var value any
	if node.Decode(&value) == nil {
		switch value := value.(type) {
		case bool, int, int64, uint64:
			return value
		case float64:
			if !math.IsNaN(value) && !math.IsInf(value, 0) {
				return value
			}
		}
	}
	return node.Value
}

// keysOf maps a struct's YAML keys to its field numbers.
func keysOf(t reflect.Type) map[string]int {
	keys := map[string]int{}
	for i := range t.NumField() {
		if name := keyOf(t.Field(i)); name != "" {
			keys[name] = i
		}
	}
	return keys
}

// keyOf returns "" for a field that is not part of the file.
func keyOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return strings.TrimPrefix(name, "-")
}

func isAbsent(node *yaml.Node, want reflect.Kind) bool {
	return isNull(node) || node.Tag == blankTag && (want == reflect.Bool || want == reflect.Int || want == reflect.Float64)
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

func mismatch(node *yaml.Node, field string, want reflect.Type) string {
	if strings.ContainsRune(node.Value, 0) {
		return "must not contain a NUL character"
	}
	wanted := map[reflect.Kind]string{
		reflect.Struct: "a mapping", reflect.Map: "a mapping", reflect.Slice: "a list", reflect.String: "text",
		reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Float64: "a number",
	}[want.Kind()]
	message := fmt.Sprintf("must be %s, not %s", wanted, describe(node))
	if advice := shapeAdvice(field, node); advice != "" {
		return message + "; " + advice
	}
	if unquoted := (&yaml.Node{Kind: node.Kind, Value: node.Value}); node.Style != 0 && decodeScalar(unquoted, reflect.New(want).Elem()) {
		return message + "; remove the quotes"
	}
	if want.Kind() == reflect.String && node.Kind == yaml.MappingNode {
		return message + `; put quotes around text that holds ": " or starts with "{"`
	}
	return message
}

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "empty"
	case node.ShortTag() == "!!str", node.Tag == blankTag:
		return fmt.Sprintf("the text %.40q", node.Value)
	}
	return fmt.Sprintf("%.40s", node.Value)
}
