package kit

import (
	"errors"

	"github.com/sbx/sbx/spec"
)

// Add returns old with one more mixin applied.
func Add(current []Source, old *Plan, mixin Source, args map[string]string) (*Plan, error) {
	return nil, errors.ErrUnsupported
}

// Resolve returns a kit's spec with its parents merged in.
func Resolve(source Source, options OpenOptions) (*spec.Spec, error) {
	return nil, errors.ErrUnsupported
}

// Preview returns the plan of one kit alone.
func Preview(source Source, options ComposeOptions) (*Plan, error) {
	return nil, errors.ErrUnsupported
}
