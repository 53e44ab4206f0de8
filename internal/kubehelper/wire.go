// Package kubehelper lets the daemon use the Kubernetes back end without linking
// client-go, which every command would pay for at its start. The back end runs
// in sbx-kubernetes, a child of the daemon. Each call is a connection to that,
// with lines of JSON, and closing it cancels the call. The two are of one build.
package kubehelper

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/sandbox"
)

// Backend is all that a cluster's back end does.
type Backend interface {
	sandbox.Backend
	sandbox.Replacer
	sandbox.Restorer
	sandbox.Enforcer
	sandbox.Limited
	sandbox.Keeper
	placement.Witness
	placement.Historian
	placement.Holder
}

type call struct {
	Method string
	Target placement.Target
	// EngineID is that of the namespace which the caller means, once it knows.
	EngineID string
	// Name is a key, an ID or an image.
	Name     string
	Instance sandbox.Instance
	Image    sandbox.Image
}

// answer is a line from the helper. It is the last, unless it has Progress or NeedsGuest.
type answer struct {
	Progress *sandbox.Progress
	// NeedsGuest is an architecture. The daemon answers with a Text, which is a path, or a Failure.
	NeedsGuest string
	Failure    *failure

	Cluster placement.Cluster
	Engine  sandbox.Engine
	Lacks   map[sandbox.Ability]string
	Image   sandbox.Image
	States  map[string]sandbox.State
	ByName  map[string]string
	Text    string
	Lines   []string
	Time    time.Time
}

// failure carries an error with its next step, and what callers branch on.
type failure struct {
	Message, Next, Kind string
}

func kinds() []error {
	return []error{sandbox.ErrNoInstance, sandbox.ErrNoImage, sandbox.ErrStopped, context.DeadlineExceeded}
}

func describe(err error) *failure {
	if err == nil {
		return nil
	}
	described := &failure{Message: err.Error(), Next: hint.Of(err)}
	for _, kind := range kinds() {
		if errors.Is(err, kind) {
			described.Kind = kind.Error()
		}
	}
	return described
}

func (f *failure) Error() string { return f.Message }
func (f *failure) Hint() string  { return f.Next }

func (f *failure) Unwrap() error {
	for _, kind := range kinds() {
		if kind.Error() == f.Kind {
			return kind
		}
	}
	return nil
}

// line is a connection that carries lines of JSON, and after a relay's answer its bytes.
type line struct {
	net.Conn
	reader *bufio.Reader
}

func newLine(conn net.Conn) line { return line{conn, bufio.NewReader(conn)} }

func (l line) Read(p []byte) (int, error) { return l.reader.Read(p) }
func (l line) send(value any) error       { return json.NewEncoder(l.Conn).Encode(value) }

func (l line) receive(value any) error {
	text, err := l.reader.ReadBytes('\n')
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
