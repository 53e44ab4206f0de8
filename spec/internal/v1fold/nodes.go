package v1fold

import (
	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
)

// pair is a key and its value. Both are nil when the file has no such value.
type pair struct{ key, value *yaml.Node }

// find follows keys down from a mapping. A null counts as absent.
func find(node *yaml.Node, path ...string) pair {
	for _, entry := range pairs(node) {
		switch {
		case entry.key.Value != path[0]:
		case len(path) > 1:
			return find(entry.value, path[1:]...)
		case !isNull(entry.value):
			return entry
		}
	}
	return pair{}
}

func pairs(node *yaml.Node) []pair {
	var all []pair
	if node != nil {
		for key, value := range yamltree.Pairs(node) {
			all = append(all, pair{key, value})
		}
	}
	return all
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// text returns a scalar's text, or "" for an absent or null one.
func (p pair) text() string {
	if p.value == nil || isNull(p.value) {
		return ""
	}
	return p.value.Value
}

func (p pair) items() []*yaml.Node {
	if p.value == nil || p.value.Kind != yaml.SequenceNode {
		return nil
	}
	return p.value.Content
}

// Every new node takes the position of the v1 node that gave rise to it, which
// is where its problems point and where its comments come from.

func newNode(kind yaml.Kind, at *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: kind, Line: at.Line, Column: at.Column}
}

func newScalar(tag, value string, at *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: value, Line: at.Line, Column: at.Column}
}

func newText(value string, at *yaml.Node) *yaml.Node { return newScalar("!!str", value, at) }

// asText makes a value of a key, which may be spelt like a null.
func asText(key *yaml.Node) *yaml.Node {
	text := newText(key.Value, key)
	text.Style = key.Style
	return text
}

func add(mapping *yaml.Node, name string, at, value *yaml.Node) {
	mapping.Content = append(mapping.Content, newText(name, at), value)
}

// move adds a pair under a new name, if there is one.
func move(mapping *yaml.Node, name string, from pair) {
	if from.value != nil {
		add(mapping, name, from.key, from.value)
	}
}

// ensure returns the collection under a key, which it adds if need be.
func ensure(mapping *yaml.Node, name string, kind yaml.Kind, at *yaml.Node) *yaml.Node {
	node := yamltree.Lookup(mapping, name)
	if node == nil {
		node = newNode(kind, at)
		add(mapping, name, at, node)
	}
	return node
}

// extend adds a list's items to the list under a key.
func extend(mapping *yaml.Node, name string, from pair) {
	if list := yamltree.Lookup(mapping, name); list != nil {
		list.Content = append(list.Content, from.items()...)
	} else {
		move(mapping, name, from)
	}
}
