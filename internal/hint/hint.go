// Package hint attaches the user's next step to an error, so that the step
// survives wrapping and the trip from the daemon to the command line.
package hint

import (
	"errors"
	"fmt"
	"strings"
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

// ForCause returns the next step after a fault that any operation can meet, or "".
// It goes by the words, since nothing else crosses from the daemon or the engine.
func ForCause(err error) string {
	says := func(words string) bool { return strings.Contains(strings.ToLower(err.Error()), words) }
	switch {
	case says("no space left on device"), says("disk quota exceeded"), says("database or disk is full"):
		return "make room on the disk, then try again; `sbx df` shows what sbx uses, and `sbx rm` works on a full disk"
	case says("database disk image is malformed"), says("file is not a database"):
		return "set the damaged database aside and carry on with: sbx daemon recover"
	}
	return ""
}
