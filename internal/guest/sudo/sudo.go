//go:build linux

// Package sudo stands in for sudo where no program can gain rights, as under
// bubblewrap. [Run] asks PID 1, which calls [Serve], to start the command.
package sudo

import "github.com/sbx/sbx/internal/guest/protocol"

// A connection starts with one byte that carries the three streams. A request
// follows as JSON, and then the number of each signal to pass on.
type request struct {
	// Arguments, variables and paths are bytes, since JSON's text is only UTF-8.
	Command, Env [][]byte
	Dir          []byte
	User         string
	TTY          bool
	Tag          uint64
}

type reply struct {
	Code  int
	Error string
}

func (r request) spec() protocol.ProcessSpec {
	return protocol.ProcessSpec{Command: convert[string](r.Command), Env: convert[string](r.Env), Dir: string(r.Dir), User: r.User, TTY: r.TTY}
}

func convert[To, From string | []byte](list []From) (converted []To) {
	for _, item := range list {
		converted = append(converted, To(item))
	}
	return converted
}
