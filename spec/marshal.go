package spec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/placeholder"
	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/spec/internal/v1fold"
	"github.com/sbx/sbx/spec/internal/yamltext"
)

// MarshalJSON writes the spec in v2 form, which [Parse] reads back as the same
// spec when given the same arguments. So it keeps values that are set but
// empty, and escapes text that would read as a placeholder.
func (s *Spec) MarshalJSON() ([]byte, error) { return appendJSON(nil, s.tree()), nil }

// MarshalYAML gives package gopkg.in/yaml.v3 what [Spec.MarshalJSON] writes.
func (s *Spec) MarshalYAML() (any, error) { return s.tree(), nil }

func (s *Spec) tree() *yaml.Node {
	root := s.encode(reflect.ValueOf(s).Elem(), "")
	v1fold.RequireAgent(root)
	return root
}

func (s *Spec) encode(value reflect.Value, field string) *yaml.Node {
	switch value.Kind() {
	case reflect.Invalid:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}
	case reflect.Pointer, reflect.Interface:
		return s.encode(value.Elem(), field)
	case reflect.String:
		return textNode(value.String(), field)
	case reflect.Slice:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for i := range value.Len() {
			list.Content = append(list.Content, s.encode(value.Index(i), yamltree.Item(field, i)))
		}
		return list
	case reflect.Map:
		mapping, keys := &yaml.Node{Kind: yaml.MappingNode}, value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			child := yamltree.Child(field, key.String())
			mapping.Content = append(mapping.Content, textNode(key.String(), child), s.encode(value.MapIndex(key), child))
		}
		return mapping
	case reflect.Struct:
		return s.encodeStruct(value, field)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: numberOrBool(value.Interface())}
}

func (s *Spec) encodeStruct(value reflect.Value, field string) *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for i := range value.NumField() {
		key := yamltree.Key(value.Type().Field(i))
		child, member := yamltree.Child(field, key), value.Field(i)
		nullable := member.Kind() == reflect.Pointer || member.Kind() == reflect.Slice || member.Kind() == reflect.Map
		if key != "" && (!member.IsZero() || s.Sets(child) && !nullable) {
			mapping.Content = append(mapping.Content, textNode(key, child), s.encode(member, child))
		}
	}
	return mapping
}

// numberOrBool keeps a decimal point in every float, for YAML to read it as one.
func numberOrBool(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		return "null"
	}
	if _, float := value.(float64); float && !strings.ContainsAny(string(text), ".e") {
		return fmt.Sprintf("%s.0", text)
	}
	return string(text)
}

func textNode(text, field string) *yaml.Node {
	if !strings.HasPrefix(field, "args.") {
		text = placeholder.Escape(text)
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// The library misspells blocks that start with white space, and leaves a
	// merge key bare.
	if text != strings.TrimLeft(text, " \t\n") || strings.ContainsAny(text, "\u0085\u2028\u2029") || text == "<<" {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func appendJSON(out []byte, node *yaml.Node) []byte {
	if node.Tag == "!!str" {
		return append(out, yamltext.Quote(node.Value)...)
	}
	if node.Kind == yaml.ScalarNode {
		return append(out, node.Value...)
	}
	brackets, separators := "[]", ",,"
	if node.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	out = append(out, brackets[0])
	for i, child := range node.Content {
		if i > 0 {
			out = append(out, separators[i%2])
		}
		out = appendJSON(out, child)
	}
	return append(out, brackets[1])
}
