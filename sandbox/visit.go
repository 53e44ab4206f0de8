package sandbox

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// Visit runs a process in the workspace, without a terminal, and gives use a
// connection to it as [Sandbox.Attach] does. The process ends with use, which
// must return when the connection is closed. A stopped sandbox is started for
// that time, without its startup commands and ports, and stopped again unless
// something else has started it meanwhile.
func (s *Sandbox) Visit(ctx context.Context, process Process, use func(io.ReadWriteCloser) error) error {
	return s.visit(ctx, func(guest *client.Client) error { return s.converse(ctx, guest, process, use) })
}

// WhileUp calls work with the sandbox running, as [Sandbox.Visit] has it.
func (s *Sandbox) WhileUp(ctx context.Context, work func() error) error {
	return s.visit(ctx, func(*client.Client) error { return work() })
}

func (s *Sandbox) visit(ctx context.Context, work func(*client.Client) error) error {
	_, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	guest, _ := s.link.current()
	if guest == nil { // a start that was given up half-way could leave the sandbox running
		guest, err = s.restart(s.lifetime)
	}
	s.visitors.Add(1)
	release() // a pager may keep the visit going for hours
	if err == nil {
		err = work(guest)
	}
	return errors.Join(err, s.endVisit())
}

// endVisit stops a sandbox that runs only for visitors, once the last has left.
func (s *Sandbox) endVisit() error {
	ctx, release, err := s.takeTurn(s.lifetime)
	if err != nil {
		return nil // it has been removed or closed
	}
	defer release()
	last := s.visitors.Add(-1) == 0
	if guest, booted := s.link.current(); !last || guest == nil || booted {
		return nil
	}
	return s.halt(ctx)
}

func (s *Sandbox) converse(ctx context.Context, guest *client.Client, process Process, use func(io.ReadWriteCloser) error) error {
	process = s.config.withDefaultUser(process)
	env, err := s.environment(process.Env)
	if err != nil {
		return err
	}
	starting, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	id, err := guest.Start(starting, protocol.ProcessSpec{Command: process.Command, Env: env, User: process.User, Dir: s.config.Workspace(), Stdin: process.Stdin})
	if err != nil {
		return err
	}
	defer func() {
		ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = guest.Kill(ending, id) // it has usually ended by itself
	}()
	conn, err := guest.Attach(starting, id)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return use(conn)
}
