// Package yamltree reads untrusted YAML into a plain tree of mappings, lists
// and scalars that remember their positions. The tree has no aliases, merge
// keys, repeated keys or shared nodes, so callers may edit it in place.
package yamltree

import (
	"fmt"
	"iter"
	"strconv"

	"gopkg.in/yaml.v3"
)

// Limits on a document once its aliases are expanded.
const (
	maxNodes     = 20_000
	maxTextBytes = 4 << 20
	maxDepth     = 32
	maxKeyBytes  = 256
)

// Fault is a mistake in the YAML itself.
type Fault struct {
	Line, Column   int
	Field, Message string
}

// Parse reads one document from UTF-8 text with LF line endings. The tree is
// nil when the text is empty, or the faults leave nothing to read. Faults call
// the document by the noun, such as "spec".
func Parse(text []byte, noun string) (*yaml.Node, []Fault) {
	documents, err := readDocuments(text)
	if err != nil {
		return nil, []Fault{locateSyntaxError(text, err)}
	}
	if len(documents) == 0 {
		return nil, nil
	}
	e := expander{noun: noun, open: map[*yaml.Node]bool{}}
	if len(documents) > 1 {
		e.fault(documents[1], "", `a second YAML document starts here; a `+noun+` is one document, so remove the "---" line or what follows it`)
	}
	root := e.expand(documents[0].Content[0], "", 0)
	if e.stopped {
		return nil, e.faults
	}
	return root, e.faults
}

// Pairs yields a mapping's keys and values in order. Other nodes have none.
func Pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// Lookup returns the value of a mapping's key, or nil.
func Lookup(node *yaml.Node, name string) *yaml.Node {
	for key, value := range Pairs(node) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

// Child names a key of the mapping at field.
func Child(field, key string) string {
	if field == "" {
		return key
	}
	return field + "." + key
}

// Item names an entry of the list at field.
func Item(field string, index int) string { return field + "[" + strconv.Itoa(index) + "]" }

// CheckSize says why an edited tree is past the limits of [Parse], or returns "".
func CheckSize(root *yaml.Node, noun string) string {
	nodes, textBytes := 0, 0
	for pending := []*yaml.Node{root}; len(pending) > 0; pending = append(pending[1:], pending[0].Content...) {
		if nodes, textBytes = nodes+1, textBytes+len(pending[0].Value); nodes > maxNodes || textBytes > maxTextBytes {
			return tooLarge(noun)
		}
	}
	return ""
}

func tooLarge(noun string) string {
	return fmt.Sprintf("the %s holds more than %d keys and values or %d MiB of text", noun, maxNodes, maxTextBytes>>20)
}

type expander struct {
	noun             string
	faults           []Fault
	nodes, textBytes int
	// open holds the nodes being expanded, to catch an anchor inside itself.
	open    map[*yaml.Node]bool
	stopped bool
}

func (e *expander) fault(at *yaml.Node, field, message string) {
	if !e.stopped {
		e.faults = append(e.faults, Fault{at.Line, at.Column, field, message})
	}
}

func (e *expander) stop(at *yaml.Node, field, message string) {
	e.fault(at, field, message)
	e.stopped = true
}

func (e *expander) expand(written *yaml.Node, field string, depth int) *yaml.Node {
	node := written
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	e.nodes++
	e.textBytes += len(node.Value)
	switch {
	case e.open[node]:
		e.stop(written, field, "this alias is inside its own anchor")
	case depth > maxDepth:
		e.stop(written, field, fmt.Sprintf("values are nested more than %d deep", maxDepth))
	case e.nodes > maxNodes || e.textBytes > maxTextBytes:
		e.stop(written, field, "with aliases expanded, "+tooLarge(e.noun))
	}
	out := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Line: written.Line, Column: written.Column}
	if e.stopped {
		return out
	}
	switch node.ShortTag() {
	case "!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge":
	default:
		e.fault(written, field, fmt.Sprintf(`the YAML tag %.40q is not supported; put quotes around text that starts with "!"`, node.Tag))
	}
	e.open[node] = true
	defer delete(e.open, node)
	if node.Kind == yaml.MappingNode {
		out.Content = e.expandMapping(node, field, depth+1)
		return out
	}
	for i := 0; i < len(node.Content) && !e.stopped; i++ {
		out.Content = append(out.Content, e.expand(node.Content[i], Item(field, i), depth+1))
	}
	return out
}

func (e *expander) expandMapping(node *yaml.Node, field string, depth int) []*yaml.Node {
	var content, merged []*yaml.Node
	firstLine := map[string]int{}
	for written, value := range Pairs(node) {
		key := e.expand(written, field, depth)
		line, repeated := firstLine[key.Value]
		switch {
		case e.stopped:
			return nil
		case key.Kind != yaml.ScalarNode:
			e.fault(key, field, `a key must be plain text; put quotes around a value that starts with "{"`)
			continue
		case len(key.Value) > maxKeyBytes:
			e.fault(key, field, fmt.Sprintf("a key is longer than %d bytes", maxKeyBytes))
			continue
		case repeated:
			e.fault(key, Child(field, key.Value), fmt.Sprintf("this key is already set on line %d; keep one of the two", line))
			continue
		case key.ShortTag() == "!!merge":
			merged = e.mergeSources(value, field, depth)
		default:
			content = append(content, key, e.expand(value, Child(field, key.Value), depth))
		}
		firstLine[key.Value] = key.Line
	}
	// The mapping's own keys win, and then those of earlier sources.
	for _, source := range merged {
		for key, value := range Pairs(source) {
			if _, set := firstLine[key.Value]; !set {
				firstLine[key.Value] = key.Line
				content = append(content, key, value)
			}
		}
	}
	return content
}

func (e *expander) mergeSources(value *yaml.Node, field string, depth int) []*yaml.Node {
	sources := []*yaml.Node{e.expand(value, field, depth)}
	if sources[0].Kind == yaml.SequenceNode {
		sources = sources[0].Content
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			e.fault(source, field, `"<<" merges a mapping or a list of mappings`)
		}
	}
	return sources
}
