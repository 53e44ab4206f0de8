package envfile

import (
	"errors"
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/spec"
)

const schemaVersion = "1"

// readTree reports whether the file is empty, or a mapping of a known version.
func (l *layer) readTree(r *report) bool {
	text, err := textfile.Decode(l.data)
	if err != nil {
		problem := spec.Problem{File: l.path, Message: err.Error()}
		if encoding, ok := errors.AsType[*textfile.EncodingError](err); ok {
			problem.Line, problem.Column = encoding.Line, 1
		}
		r.problems = append(r.problems, problem)
		return false
	}
	root, faults := yamltree.Parse(text, "file")
	for _, fault := range faults {
		r.problems = append(r.problems, spec.Problem{File: l.path, Line: fault.Line, Column: fault.Column, Field: fault.Field, Message: withoutText(fault.Message)})
	}
	if l.root = root; root == nil {
		l.root = &yaml.Node{Kind: yaml.MappingNode}
		return len(faults) == 0
	}
	r.remember(root, origin{file: l.path})
	if root.Kind != yaml.MappingNode {
		r.errorAt(root, "the file must be a mapping that starts with schemaVersion and agent")
		return false
	}
	if version := lookup(root, "schemaVersion"); version != nil && version.Value != schemaVersion {
		advice := fmt.Sprintf("write %q, or upgrade sbx", schemaVersion)
		if lookup(root, "kind") != nil {
			advice = "this looks like a kit, so list its folder under kits in " + Name
		}
		r.errorAt(version, "this is not a version of the environment file that sbx reads; "+advice)
		return false
	}
	return true
}

// withoutText rewords the faults that quote a value, since a secret that starts
// with "!" or "*" causes them.
func withoutText(message string) string {
	switch {
	case strings.HasPrefix(message, "the YAML tag"):
		return `YAML tags are not supported; put quotes around text that starts with "!"`
	case strings.Contains(message, "unknown anchor"):
		return `invalid YAML: this alias has no anchor; put quotes around text that starts with "*"`
	}
	return message
}

// checkBase keeps the user's defaults from giving every project one sandbox or one folder.
func (l *layer) checkBase(r *report) {
	if !l.base {
		return
	}
	if name := lookup(l.root, "name"); name != nil {
		r.errorAt(name, "would give every project the same sandbox; set it in the project's "+Name)
	}
	path := lookup(l.root, "workspace")
	if path != nil && path.Kind == yaml.MappingNode {
		path = lookup(path, "path")
	}
	if path != nil && !strings.HasPrefix(strings.Join(strings.Fields(path.Value), ""), "${{"+projectDir+"}}") {
		r.errorAt(path, "would give every project the same folder; start it with ${{ "+projectDir+" }}, or set it in the project's "+Name)
	}
}

// lookup follows keys from node. It returns nil if they lead to no value.
func lookup(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		if node != nil {
			node = yamltree.Lookup(node, key)
		}
	}
	if node == nil || yamltree.IsNull(node) {
		return nil
	}
	return node
}

// items returns a list's entries. Other nodes, and nil, have none.
func items(node *yaml.Node) []*yaml.Node {
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

// values returns a mapping's values. Other nodes, and nil, have none.
func values(node *yaml.Node) (found []*yaml.Node) {
	if node != nil {
		for _, value := range yamltree.Pairs(node) {
			found = append(found, value)
		}
	}
	return found
}

func isText(node *yaml.Node) bool {
	return node != nil && node.Kind == yaml.ScalarNode && !yamltree.IsNull(node)
}
