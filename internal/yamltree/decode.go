package yamltree

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// BlankTag marks an unquoted placeholder whose result YAML reads as null. A
// text field keeps that text, and a number or boolean is left unset.
const BlankTag = "!blank"

// Grammar is what [Decode] needs to know of one kind of file, and tells it.
type Grammar interface {
	// Target returns where node goes: out, another form of it, or the zero
	// Value if there is nothing left to do.
	Target(node *yaml.Node, field string, out reflect.Value) reflect.Value
	// Found gives the key or list item at which a field is set.
	Found(field string, at *yaml.Node)
	// Unknown reports a key of the mapping at field that is none of the known.
	Unknown(mapping, key *yaml.Node, field string, known []string)
	// Misfit reports a node that the wanted type cannot hold.
	Misfit(node *yaml.Node, field string, want reflect.Type)
}

// Decode stores node in out, whose structs name their keys in JSON tags. Unlike
// the YAML library's decoder it gives the column and field of every mistake.
func Decode(node *yaml.Node, field string, out reflect.Value, g Grammar) {
	if out.Kind() == reflect.Pointer {
		out.Set(reflect.New(out.Type().Elem()))
		out = out.Elem()
	}
	out = g.Target(node, field, out)
	switch kind := out.Kind(); {
	case kind == reflect.Invalid:
	case kind == reflect.Struct && node.Kind == yaml.MappingNode:
		decodeStruct(node, field, out, g)
	case kind == reflect.Map && node.Kind == yaml.MappingNode:
		decodeMap(node, field, out, g)
	case kind == reflect.Slice && node.Kind == yaml.SequenceNode:
		out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			g.Found(Item(field, i), item)
			Decode(item, Item(field, i), out.Index(i), g)
		}
	case kind == reflect.Interface:
		if value := freeForm(node); value != nil {
			out.Set(reflect.ValueOf(value))
		}
	case !decodeScalar(node, out):
		g.Misfit(node, field, out.Type())
	}
}

func decodeStruct(node *yaml.Node, field string, out reflect.Value, g Grammar) {
	keys := Keys(out.Type())
	for key, value := range Pairs(node) {
		if index, known := keys[key.Value]; !known {
			g.Unknown(node, key, field, slices.Sorted(maps.Keys(keys)))
		} else if !isAbsent(value, out.Field(index).Kind()) {
			g.Found(Child(field, key.Value), key)
			Decode(value, Child(field, key.Value), out.Field(index), g)
		}
	}
}

func decodeMap(node *yaml.Node, field string, out reflect.Value, g Grammar) {
	out.Set(reflect.MakeMap(out.Type()))
	for key, value := range Pairs(node) {
		g.Found(Child(field, key.Value), key)
		element := reflect.New(out.Type().Elem()).Elem()
		if !IsNull(value) {
			Decode(value, Child(field, key.Value), element, g)
		}
		out.SetMapIndex(reflect.ValueOf(key.Value), element)
	}
}

func decodeScalar(node *yaml.Node, out reflect.Value) bool {
	if node.Kind != yaml.ScalarNode || IsNull(node) {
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
		for key, value := range Pairs(node) {
			object[key.Value] = freeForm(value)
		}
		return object
	case node.Kind == yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			list[i] = freeForm(item)
		}
		return list
	case IsNull(node), node.Tag == BlankTag:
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

// Keys maps a struct's YAML keys to its field numbers.
func Keys(t reflect.Type) map[string]int {
	keys := map[string]int{}
	for i := range t.NumField() {
		if name := Key(t.Field(i)); name != "" {
			keys[name] = i
		}
	}
	return keys
}

// Key returns "" for a field that is not part of the file.
func Key(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return strings.TrimPrefix(name, "-")
}

func isAbsent(node *yaml.Node, want reflect.Kind) bool {
	return IsNull(node) || node.Tag == BlankTag && (want == reflect.Bool || want == reflect.Int || want == reflect.Float64)
}

// IsNull reports whether node holds no value.
func IsNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// Mismatch says that node, which it calls found, is not of the wanted type. The
// advice, if any, replaces its own.
func Mismatch(node *yaml.Node, want reflect.Type, found, advice string) string {
	if strings.ContainsRune(node.Value, 0) {
		return "must not contain a NUL character"
	}
	wanted := map[reflect.Kind]string{
		reflect.Struct: "a mapping", reflect.Map: "a mapping", reflect.Slice: "a list", reflect.String: "text",
		reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Float64: "a number",
	}[want.Kind()]
	message := fmt.Sprintf("must be %s, not %s", wanted, found)
	if advice != "" {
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

// Describe says what a node is, and quotes the start of a scalar.
func Describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case IsNull(node):
		return "empty"
	case node.ShortTag() == "!!str", node.Tag == BlankTag:
		return fmt.Sprintf("the text %.40q", node.Value)
	}
	return fmt.Sprintf("%.40s", node.Value)
}

// SetFilled gives a scalar its text after placeholders are filled. An unquoted
// one becomes whatever YAML reads that text as.
func SetFilled(node *yaml.Node, text string) {
	node.Value = text
	if node.Style == 0 {
		if node.Tag = ""; IsNull(node) {
			node.Tag = BlankTag
		}
	}
}
