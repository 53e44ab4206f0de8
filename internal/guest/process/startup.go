//go:build linux

package process

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/stream"
)

const tailSize = 4 << 10

// Startup runs one boot's steps. It is safe for concurrent use.
type Startup struct {
	table *Table
	done  chan struct{}
	// output has a lock of its own.
	output pendingOutput

	mu       sync.Mutex
	begun    bool
	failures []protocol.StartupFailure
}

// NewStartup returns a Startup that has not begun.
func NewStartup(table *Table) *Startup {
	return &Startup{table: table, done: make(chan struct{})}
}

// Begin runs steps in the background, the first time that it is called.
func (s *Startup) Begin(steps []protocol.StartupStep) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.begun {
		return
	}
	s.begun = true
	go func() {
		defer close(s.done)
		for index, step := range steps {
			if !s.run(index, step) {
				return
			}
		}
	}()
}

// Begun reports whether Begin has been called.
func (s *Startup) Begun() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.begun
}

// Status reports on the steps once they are done, or after wait.
func (s *Startup) Status(wait time.Duration) protocol.StartupStatus {
	select {
	case <-s.done:
	case <-time.After(wait):
	}
	var status protocol.StartupStatus
	select {
	case <-s.done:
		status.Done = true
	default:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Failures = slices.Clone(s.failures)
	return status
}

// run reports whether the next step may follow.
func (s *Startup) run(index int, step protocol.StartupStep) bool {
	step.TTY, step.Stdin = false, false
	s.output.add(protocol.OutputPiece{Step: index})
	var started *child
	command, err := s.table.resolve(step.ProcessSpec)
	if err == nil {
		started, err = s.table.spawn(command, true)
	}
	if err != nil {
		s.output.add(protocol.OutputPiece{Step: index, Data: []byte(err.Error())})
		s.output.add(protocol.OutputPiece{Step: index, ExitCode: new(shellExitCode(err))})
		s.fail(index, shellExitCode(err), err.Error())
		return false
	}
	finish := func() bool {
		var tail []byte
		code := started.wait(func(frame stream.Frame) {
			tail = keepTail(append(tail, frame.Payload()...))
			s.output.add(protocol.OutputPiece{Step: index, Data: frame.Payload()})
		}, func() {})
		s.output.add(protocol.OutputPiece{Step: index, ExitCode: &code})
		if code != 0 {
			s.fail(index, code, string(tail))
		}
		return code == 0
	}
	if step.Background {
		go finish()
		return true
	}
	return finish()
}

func (s *Startup) fail(index, code int, output string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, protocol.StartupFailure{Index: index, ExitCode: code, Output: output})
}

// shellExitCode is the code that a shell gives a command that cannot start.
func shellExitCode(err error) int {
	if failure, ok := errors.AsType[*protocol.Error](err); ok && failure.Code == protocol.CodeCommandNotFound {
		return 127
	}
	return 126
}

// keepTail cuts output to tailSize, at the start of a line if there is one.
func keepTail(output []byte) []byte {
	if len(output) <= tailSize {
		return output
	}
	tail := output[len(output)-tailSize:]
	if _, lines, _ := bytes.Cut(tail, []byte("\n")); len(lines) > 0 {
		tail = lines
	}
	return append(output[:0], tail...)
}
