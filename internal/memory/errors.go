package memory

import (
	"errors"
	"fmt"

	"github.com/sbx/sbx/internal/hint"
)

// The kinds of refusal, for [errors.Is]. Each comes with a next step.
var (
	ErrNotFound = errors.New("not found")
	ErrInvalid  = errors.New("invalid")
	ErrConflict = errors.New("conflict")
	ErrFull     = errors.New("full")
)

type refusal struct {
	kind    error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.kind }

func refuse(kind error, next, format string, args ...any) error {
	return hint.With(refusal{kind, fmt.Sprintf(format, args...)}, "%s", next)
}
