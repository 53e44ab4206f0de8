package spec

import (
	"errors"
	"fmt"
	"reflect"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/internal/yamltree"
)

// MaxBytes is the size of the largest spec that [Parse] reads.
const MaxBytes = 1 << 20

// ParseOptions adjusts [Parse].
type ParseOptions struct {
	// File names the spec in problems. The default is "spec.yaml".
	File string
	// Args is asked once for each argument that the kit declares. Nil means that
	// no value is given.
	Args func(kitName, argName string) (value string, given bool)
	// Unbound gives no argument a value, not even its default. A text field
	// keeps its placeholders, and a field that holds one is not validated.
	Unbound bool
}

// Parse decodes and validates a spec of version 1 or 2, which may be untrusted.
// It returns all the problems in reading order. The Spec is nil exactly when
// they are [Problems.Invalid].
func Parse(data []byte, options ParseOptions) (*Spec, Problems) {
	r := newReport(options.File)
	switch _, root := readTree(data, r); {
	case root == nil:
	case r.spec.v1:
		parseV1(root, r)
	default:
		r.unbound = options.Unbound
		resolveArgs(root, options.Args, r)
		(&substitution{report: r, room: maxGrowthBytes}).fill(root, "")
		decodeAndValidate(root, r)
	}
	problems := r.problems.inReadingOrder()
	if problems.Invalid() {
		return nil, problems
	}
	return r.spec, problems
}

// readTree returns a nil tree unless data is a mapping of a known version.
func readTree(data []byte, r *report) (text []byte, root *yaml.Node) {
	text, ok := readText(data, r)
	if !ok {
		return nil, nil
	}
	root, faults := yamltree.Parse(text, "spec")
	if root == nil && len(faults) == 0 {
		r.errorAt(place{1, 1}, "", "the file is empty; a spec starts with schemaVersion, kind and name")
	}
	for _, fault := range faults {
		r.errorAt(place{fault.Line, fault.Column}, fault.Field, fault.Message)
	}
	if root == nil || !checkVersion(text, root, r) {
		return nil, nil
	}
	r.spec.places[""] = placeOf(root)
	return text, root
}

func decodeAndValidate(root *yaml.Node, r *report) {
	decode(root, "", reflect.ValueOf(r.spec).Elem(), r)
	validate(r.spec, r)
}

func readText(data []byte, r *report) ([]byte, bool) {
	if len(data) > MaxBytes {
		r.errorAt(place{}, "", fmt.Sprintf("the spec is larger than %d MiB; move long scripts into files/home", MaxBytes>>20))
		return nil, false
	}
	text, err := textfile.Decode(data)
	var encoding *textfile.EncodingError
	switch {
	case errors.As(err, &encoding):
		r.errorAt(place{encoding.Line, 1}, "", err.Error())
	case err != nil:
		r.errorAt(place{}, "", err.Error())
	}
	return text, err == nil
}
