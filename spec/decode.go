package spec

import (
	"reflect"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
)

// decode stores node in out and records where each field is.
func decode(node *yaml.Node, field string, out reflect.Value, r *report) {
	yamltree.Decode(node, field, out, grammar{r, field})
}

// grammar is the [yamltree.Grammar] of the part of a spec that starts at top.
type grammar struct {
	*report
	top string
}

func (g grammar) Target(node *yaml.Node, field string, out reflect.Value) reflect.Value {
	// The args block is decoded before the rest, by resolveArgs.
	if field == "args" && g.top == "" {
		return reflect.Value{}
	}
	if forms, ok := out.Addr().Interface().(twoForms); ok {
		out = forms.formOf(node)
	}
	if out.Type() == reflect.TypeFor[Command]() && node.Kind != yaml.MappingNode {
		out = out.FieldByName("Default")
		g.spec.places[field+".default"] = g.spec.places[field]
	}
	return out
}

func (g grammar) Found(field string, at *yaml.Node) { g.spec.places[field] = placeOf(at) }

func (g grammar) Unknown(mapping, key *yaml.Node, field string, known []string) {
	message, meant := explainUnknownKey(field, key.Value, known, g.spec.v1)
	g.errorAt(placeOf(key), yamltree.Child(field, key.Value), message)
	if meant != "" && yamltree.Lookup(mapping, meant) == nil {
		g.unreadable[yamltree.Child(field, meant)] = true
	}
}

func (g grammar) Misfit(node *yaml.Node, field string, want reflect.Type) {
	g.errorf(field, "%s", yamltree.Mismatch(node, want, yamltree.Describe(node), shapeAdvice(field, node)))
	g.unreadable[field] = true
}
