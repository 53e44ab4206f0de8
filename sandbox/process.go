package sandbox

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/stream"
)

// Errors of [Sandbox.StartProcess] and [Sandbox.Attach].
var (
	ErrCommandNotFound = client.ErrCommandNotFound
	ErrNotExecutable   = client.ErrNotExecutable
	ErrNoProcess       = client.ErrNoProcess
)

// Process describes a process to start.
type Process struct {
	Command []string
	// Env holds NAME=value entries, which beat the sandbox's own.
	Env []string
	// User is a name, UID or UID:GID. The default, like 1000, is the agent.
	User string
	// Dir is absolute, or relative to the workspace.
	Dir string
	// Terminal gives the process a PTY of Rows and Columns.
	Terminal      bool
	Rows, Columns uint16
	Stdin         bool
	// Label lets [Sandbox.Unattended] find the process again.
	Label string
}

// StartProcess starts a process, and first the sandbox if that is stopped. The
// process belongs to the sandbox, and outlives whoever attaches to it.
func (s *Sandbox) StartProcess(ctx context.Context, process Process) (id string, err error) {
	guest, err := s.running(ctx)
	if err != nil {
		return "", err
	}
	env, err := s.environment(process.Env)
	if err != nil {
		return "", err
	}
	s.syncCredentialFiles(ctx, guest)
	if !path.IsAbs(process.Dir) {
		process.Dir = path.Join(s.config.Workspace(), process.Dir)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	return guest.Start(ctx, protocol.ProcessSpec{
		Command: process.Command, Env: env, User: process.User, Dir: process.Dir, Label: process.Label,
		TTY: process.Terminal, Size: stream.Size{Rows: process.Rows, Columns: process.Columns}, Stdin: process.Stdin,
	})
}

// Unattended returns the ID of a running process with that label whose terminal
// nobody is attached to, or "". It starts the sandbox if that is stopped.
func (s *Sandbox) Unattended(ctx context.Context, label string) (string, error) {
	guest, err := s.running(ctx)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	processes, err := guest.Processes(ctx)
	found := slices.IndexFunc(processes, func(p protocol.ProcessInfo) bool {
		return p.Label == label && p.TTY && !p.Attached && !p.Exited
	})
	if found < 0 {
		return "", err
	}
	return processes[found].ID, nil
}

// Attach connects to a process's input and output, in the frames that the
// guest protocol's page of the manual describes. It starts nothing.
func (s *Sandbox) Attach(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	guest, _ := s.link.current()
	if guest == nil { // the guest may not have found a new daemon yet
		backend, err := s.host.Backend(ctx)
		if err != nil {
			return nil, err
		}
		if guest, err = s.awaitGuest(ctx, backend); errors.Is(err, ErrStopped) {
			return nil, ErrStopped
		} else if err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	return guest.Attach(ctx, id)
}
