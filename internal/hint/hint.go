// Package hint attaches the user's next step to an error, so that the step
// survives wrapping and the trip from the daemon to the command line.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	next string
}

func (h hinted) Unwrap() error { return h.error }
func (h hinted) Hint() string  { return h.next }

// With returns err with a next step attached. A nil err stays nil.
func With(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return hinted{err, fmt.Sprintf(format, args...)}
}

// Of returns the outermost next step in err's chain, or "". Any error type
// can offer one with a Hint method.
func Of(err error) string {
	var h interface{ Hint() string }
	if errors.As(err, &h) {
		return h.Hint()
	}
	return ""
}
