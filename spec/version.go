package spec

import (
	"bytes"
	"fmt"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
)

// checkVersion reports whether the tree is of a version that sbx reads.
func checkVersion(text []byte, root *yaml.Node, r *report) bool {
	if root.Kind != yaml.MappingNode {
		r.errorAt(placeOf(root), "", "a spec is a mapping that starts with schemaVersion, kind and name, not "+yamltree.Describe(root))
		return false
	}
	if at, field, ok := signOfV3(text, root); ok {
		r.errorAt(at, field, `this is a v3 kit, a separate format that sbx does not read; use the kit's v2 release, or rewrite it with schemaVersion "2"`)
		return false
	}
	version := yamltree.Lookup(root, "schemaVersion")
	switch {
	case version == nil, version.Kind != yaml.ScalarNode, version.Value == "", version.Value == "2":
		// Validation reports a missing version along with everything else.
		return true
	case version.Value == "1":
		r.spec.v1 = true
		return true
	default:
		r.errorAt(placeOf(version), "schemaVersion", fmt.Sprintf(`version %.40q is unknown; use "2"`, version.Value))
	}
	return false
}

func signOfV3(text []byte, root *yaml.Node) (at place, field string, found bool) {
	if node := yamltree.Lookup(root, "schemaVersion"); node != nil && node.Value == "3" {
		return placeOf(node), "schemaVersion", true
	}
	if node := yamltree.Lookup(root, "kind"); node != nil && node.Value == "workload" {
		return placeOf(node), "kind", true
	}
	if node := yamltree.Lookup(root, "capabilities"); node != nil {
		return placeOf(node), "capabilities", true
	}
	return place{1, 1}, "", bytes.HasPrefix(text, []byte("# syntax=docker/sandbox-kit:3"))
}

// IsV3 reports whether data is the descriptor of a v3 kit, which [Parse]
// refuses. Such a file need not be called spec.yaml.
func IsV3(data []byte) bool {
	text, ok := readText(data, &report{spec: &Spec{}})
	if !ok {
		return false
	}
	root, _ := yamltree.Parse(text, "spec")
	if root == nil {
		return false
	}
	_, _, found := signOfV3(text, root)
	return found
}
