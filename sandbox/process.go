package sandbox

import (
	"context"
	"errors"
	"io"
	"path"
	"time"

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
	// User is a name, UID or UID:GID. 1000 is the agent, as is the default
	// unless [Config.Accounts] names another.
	User string
	// Dir is absolute, or relative to the workspace.
	Dir string
	// Terminal gives the process a PTY of Rows and Columns.
	Terminal      bool
	Rows, Columns uint16
	Stdin         bool
	// Background discards the output that nobody reads, in place of waiting for a reader.
	Background bool
	// Label lets [Sandbox.Labelled] find the process again.
	Label string
	// Supervised suits an agent. With a terminal, its screen is kept for whoever
	// attaches later. Without, a signal to end also ends all that it started.
	Supervised bool
	// Timeout, unless 0, is when the process is stopped, with exit code 124.
	Timeout time.Duration
}

// StartProcess starts a process, and first the sandbox if that is stopped. The
// process belongs to the sandbox, and outlives whoever attaches to it.
func (s *Sandbox) StartProcess(ctx context.Context, process Process) (id string, err error) {
	guest, err := s.running(ctx)
	if err != nil {
		return "", err
	}
	process = s.config.withDefaultUser(process)
	env, err := s.environment(process.Env)
	if err != nil {
		return "", err
	}
	s.syncCredentialFiles(ctx, guest)
	if process.Label != "" { // an agent reads its skills as it starts
		s.linkSkills(ctx, guest)
	}
	if !path.IsAbs(process.Dir) {
		process.Dir = path.Join(s.config.Workspace(), process.Dir)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	return guest.Start(ctx, protocol.ProcessSpec{
		Command: process.Command, Env: env, User: process.User, Dir: process.Dir, Label: process.Label, Background: process.Background,
		TTY: process.Terminal, Size: stream.Size{Rows: process.Rows, Columns: process.Columns}, Stdin: process.Stdin,
		Supervised: process.Supervised, Timeout: process.Timeout,
	})
}

// withDefaultUser keeps the agent's home, where the kits have put its settings and history.
func (c Config) withDefaultUser(process Process) Process {
	if process.User == "" && c.Accounts.RunAs != "" {
		process.User, process.Env = c.Accounts.RunAs, append([]string{"HOME=" + protocol.AgentHome}, process.Env...)
	}
	return process
}

// Attach connects to a process's input and output, in the frames that the
// guest protocol's page of the manual describes. It starts nothing.
func (s *Sandbox) Attach(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	guest, err := s.connected(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	return guest.Attach(ctx, id)
}

// connected returns the guest of a running sandbox, or [ErrStopped].
func (s *Sandbox) connected(ctx context.Context) (*client.Client, error) {
	if guest, _ := s.link.current(); guest != nil {
		return guest, nil
	}
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return nil, err
	}
	guest, err := s.awaitGuest(ctx, backend) // it may not have found a new daemon yet
	if errors.Is(err, ErrStopped) {
		return nil, ErrStopped
	}
	return guest, err
}
