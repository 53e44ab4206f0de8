package bucket

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

// sbx and its helper are of one build, so nothing here is versioned. They speak
// HTTP/2 over a socket pair, which gives each call its own flow control and
// cancellation. An answer is JSON lines, except that an object's bytes follow its line.
const (
	callHeader     = "Sbx-Call"
	failureTrailer = "Sbx-Failure"
)

func protocols() *http.Protocols {
	var only http.Protocols
	only.SetUnencryptedHTTP2(true)
	return &only
}

type call struct {
	Verb, Key string
	Only      Condition
	Patience  time.Duration
}

type answer struct {
	Object  Object
	More    bool     `json:",omitempty"` // another line of a listing follows
	Failure *failure `json:",omitempty"`
}

// failure is an error with all that callers ask of one.
type failure struct {
	Message, Next    string
	Missing, Changed bool
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	return &failure{err.Error(), hint.Of(err), errors.Is(err, fs.ErrNotExist), errors.Is(err, ErrChanged)}
}

func (f *failure) Error() string { return f.Message }
func (f *failure) Hint() string  { return f.Next }
func (f *failure) Is(target error) bool {
	return f.Missing && target == fs.ErrNotExist || f.Changed && target == ErrChanged
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
