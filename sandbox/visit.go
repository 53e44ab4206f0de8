package sandbox

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// Visit runs a process in the workspace, without a terminal, and gives use a
// connection to it as [Sandbox.Attach] does. The process ends with use, which
// must return when the connection is closed. A stopped sandbox is started for
// that time, without its startup commands and ports, and then stopped again.
func (s *Sandbox) Visit(ctx context.Context, process Process, use func(io.ReadWriteCloser) error) (err error) {
	turn, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	release = sync.OnceFunc(release)
	defer release()
	guest, booted := s.link.current()
	if guest == nil {
		// A start that was given up half-way could leave the sandbox running.
		if guest, err = s.restart(s.lifetime); err != nil {
			return err
		}
		_, booted = s.link.current() // it may only have been looking for a new daemon
	}
	if booted {
		release()
		return s.converse(ctx, guest, process, use)
	}
	defer func() { err = errors.Join(err, s.halt(context.WithoutCancel(ctx))) }()
	return s.converse(turn, guest, process, use)
}

// AwaitTurn returns once no start, stop or visit to a stopped sandbox is under way.
func (s *Sandbox) AwaitTurn(ctx context.Context) error {
	_, release, err := s.takeTurn(ctx)
	if err == nil {
		release()
	}
	return err
}

func (s *Sandbox) converse(ctx context.Context, guest *client.Client, process Process, use func(io.ReadWriteCloser) error) error {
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
