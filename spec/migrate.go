package spec

import (
	"bytes"

	"github.com/sbx/sbx/internal/placeholder"
	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/spec/internal/v1fold"
	"github.com/sbx/sbx/spec/internal/yamltext"
)

// Migrate rewrites a valid v1 spec as v2 in UTF-8, keeping its comments, block
// scalars, quoting and CRLF line endings. Aliases are expanded. The problems
// are the warnings about the new text or, when the result is nil, the errors in
// the old one. A v2 spec comes back unchanged and unchecked.
//
// The kit's files need [Escape] as well.
func Migrate(file string, data []byte) ([]byte, Problems) {
	r := newReport(file)
	text, root := readTree(data, r)
	if root != nil && r.spec.v1 {
		root = parseV1(root, r)
	} else if root != nil {
		if version := yamltree.Lookup(root, "schemaVersion"); version == nil || version.Value != "2" {
			r.errorf("schemaVersion", `is required; write schemaVersion: "1" in a kit to migrate`)
		}
	}
	if r.problems.Invalid() {
		return nil, r.problems.inReadingOrder()
	}
	if !r.spec.v1 {
		return data, nil
	}
	v1fold.RequireAgent(root)
	migrated := yamltext.Rewrite(text, root, placeholder.Escape)
	if bytes.Contains(data, []byte("\r\n")) {
		migrated = bytes.ReplaceAll(migrated, []byte("\n"), []byte("\r\n"))
	}
	// The result replaces the user's file, so it is proved before it is returned.
	again, problems := Parse(migrated, ParseOptions{File: file})
	if again == nil || !bytes.Equal(appendJSON(nil, again.tree()), appendJSON(nil, r.spec.tree())) {
		message := "the spec would not mean the same in v2; rewrite it by hand, starting from the output of sbx kit inspect"
		if len(migrated) > MaxBytes {
			message = "in v2 form the spec would be too large; move long scripts into files/home"
		}
		return nil, Problems{{File: r.spec.file, Message: message}}
	}
	return migrated, problems
}
