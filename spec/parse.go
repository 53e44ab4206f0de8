package spec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/spec/internal/yamltree"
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
}

// Parse decodes and validates a spec, which may be untrusted. It returns all
// the problems in reading order. The Spec is nil exactly when they are
// [Problems.Invalid].
func Parse(data []byte, options ParseOptions) (*Spec, Problems) {
	s := &Spec{file: options.File, places: map[string]place{}}
	if s.file == "" {
		s.file = "spec.yaml"
	}
	r := &report{spec: s, unreadable: map[string]bool{}}
	parse(data, options, r)
	problems := r.problems.inReadingOrder()
	if problems.Invalid() {
		return nil, problems
	}
	return s, problems
}

// parse runs the stages: text, node tree, version, arguments, strict decoding,
// validation.
func parse(data []byte, options ParseOptions, r *report) {
	text, ok := readText(data, r)
	if !ok {
		return
	}
	root, faults := yamltree.Parse(text)
	for _, fault := range faults {
		r.errorAt(place{fault.Line, fault.Column}, fault.Field, fault.Message)
	}
	if root == nil || !checkVersion(text, root, r) {
		return
	}
	r.spec.places[""] = placeOf(root)
	resolveArgs(root, options.Args, r)
	(&substitution{r, maxGrowthBytes}).fill(root, "")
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
