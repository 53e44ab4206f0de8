package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
)

const (
	// guestTimeout is how long a running instance's guest may take to answer.
	guestTimeout = 30 * time.Second
	// bootTimeout bounds the set-up at each start, which runs no kit command.
	bootTimeout = 2 * time.Minute
	// exitCheckDelay spares the engine a request in all but slow starts.
	exitCheckDelay = 300 * time.Millisecond
)

var errSilent = errors.New("the sandbox is running but does not answer")

func (s *Sandbox) silent() error {
	return hint.With(errSilent, "restart it: sbx stop %[1]s && sbx start %[1]s", s.config.Instance.Name)
}

// Start starts the sandbox, unless it is running. It does not wait for the
// startup commands; see [Sandbox.StartupFailures].
func (s *Sandbox) Start(ctx context.Context) error {
	_, err := s.running(ctx)
	return err
}

// running returns the guest, ready for processes.
func (s *Sandbox) running(ctx context.Context) (*client.Client, error) {
	guest, err := s.booted(ctx)
	if err != nil {
		return nil, err
	}
	s.watchCovers()
	return guest, s.checkWorkspaces(ctx, guest)
}

func (s *Sandbox) booted(ctx context.Context) (*client.Client, error) {
	s.mu.Lock()
	stopping := s.stopping
	s.mu.Unlock()
	if guest, booted := s.link.current(); booted && !stopping {
		return guest, nil
	}
	ctx, release, err := s.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	guest, _ := s.link.current()
	if guest == nil {
		if guest, err = s.restart(ctx); err != nil {
			return nil, err
		}
	}
	if _, booted := s.link.current(); booted {
		return guest, nil
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout+s.config.Instance.companionPatience())
	defer cancel()
	if err := s.setUp(ctx, guest); err != nil {
		return nil, err
	}
	s.rewriteSetupFiles(ctx, guest)
	if err := s.bootCompanions(ctx, guest); err != nil {
		return nil, err
	}
	if err := s.runStartup(ctx, guest); err != nil {
		return nil, err
	}
	if s.host.Restarted != nil {
		s.host.Restarted(ctx)
	}
	return guest, s.publishAtStart(false)
}

// rewriteSetupFiles does not fail the start, since whatever is in a file's way
// can only be cleared from inside.
func (s *Sandbox) rewriteSetupFiles(ctx context.Context, guest *client.Client) {
	saved := newBackup(s.config.Instance.shared(), s.host.BackupFolder+time.Now().UTC().Format("-20060102T150405.000"))
	for _, file := range s.config.setupFiles() {
		err := saved.protect([]kitFile{file}, s.Notify)
		if err == nil {
			err = guest.WriteFiles(ctx, []protocol.File{file.File})
		}
		if err != nil && ctx.Err() == nil {
			s.mu.Lock()
			s.unwritten = append(s.unwritten, &StepError{Kit: file.kit, Step: file.field, Title: file.Path,
				Cause: hint.With(err, "clear the way, then restart the sandbox")})
			s.mu.Unlock()
		}
	}
}

// Notify adds to what [Sandbox.Notices] returns, which is the latest hundred.
func (s *Sandbox) Notify(notice Progress) {
	const most = 100
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices = append(s.notices[max(0, len(s.notices)+1-most):], notice)
}

func (s *Sandbox) notifyOfWarnings(progress Progress) {
	if progress.Kind == ProgressWarning {
		s.Notify(progress)
	}
}

// Notices returns, once each, what the user should know of earlier starts.
func (s *Sandbox) Notices() []Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	notices := s.notices
	s.notices = nil
	return notices
}

func (s *Sandbox) restart(ctx context.Context) (*client.Client, error) {
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.checkCovers(ctx); err != nil {
		return nil, err
	}
	mounting := len(s.config.Covers) > 0 && s.state(ctx) != StateRunning
	instance, err := engineInstance(s.config.Instance, s.config.Owner)
	if err == nil {
		instance, err = s.withCovers(instance)
	}
	if err != nil {
		return nil, err
	}
	guest, err := s.startInstance(WithReport(ctx, s.notifyOfWarnings), backend, instance)
	if err == nil && mounting {
		err = s.confirmPins(ctx, backend, guest)
	}
	if errors.Is(err, ErrNoInstance) {
		err = hint.With(err, "it was removed outside sbx; make a new one with `sbx recreate %[1]s`, or give it up with `sbx rm %[1]s`", instance.Name)
	}
	return guest, err
}

func (s *Sandbox) startInstance(ctx context.Context, backend Backend, instance Instance) (*client.Client, error) {
	s.confirmed.Clear()
	s.watchCovers()
	if err := backend.Start(ctx, instance); err != nil {
		return nil, err
	}
	if guest, _ := s.link.current(); guest == nil && instance.SocketFolder == "" {
		s.link.relay(s.host.Backend, instance.Key())
	}
	return s.awaitGuest(ctx, backend)
}

// awaitGuest waits for the guest of a running instance, or for its exit.
func (s *Sandbox) awaitGuest(ctx context.Context, backend Backend) (*client.Client, error) {
	ctx, cancelTimeout := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancelTimeout()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if !sleep(ctx, exitCheckDelay) {
			return
		}
		if output, err := backend.Wait(ctx, s.config.Instance.Key()); err == nil {
			cancel(fmt.Errorf("%w by itself; its last output: %s", ErrStopped, strings.TrimSpace(output)))
		}
	}()
	return s.link.await(ctx)
}

// Stop ends the sandbox's processes and keeps its files.
func (s *Sandbox) Stop(ctx context.Context) error { return s.StopIf(ctx, func() bool { return true }) }

// StopIf asks wanted once new processes have to wait, and stops the sandbox only on a yes.
func (s *Sandbox) StopIf(ctx context.Context, wanted func() bool) error {
	ctx, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	s.setStopping(true)
	defer s.setStopping(false)
	if !wanted() {
		return nil
	}
	return s.halt(ctx)
}

// halt is Stop for a caller whose turn it is.
func (s *Sandbox) halt(ctx context.Context) error {
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return err
	}
	s.setStopping(true)
	defer s.setStopping(false)
	if err = backend.Stop(ctx, s.config.Instance.Key()); errors.Is(err, ErrNoInstance) {
		err = nil
	} else if err != nil && !errors.Is(err, ErrStopped) {
		return err
	}
	s.link.drop()
	s.ports.close()
	// A mount left in place would keep the workspace's file system busy.
	return errors.Join(err, s.stopServices(ctx), releaseMounts(s.config.Instance.ID))
}

func (s *Sandbox) setStopping(stopping bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = stopping
}

// Remove closes the sandbox, interrupting what it is doing, and deletes it as
// [Discard] does.
func (s *Sandbox) Remove(ctx context.Context) error {
	s.Close()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return Discard(ctx, s.host.Backend, s.config.Instance)
}

// Discard deletes an instance with its volumes and sockets, whatever state it
// was left in. It never touches a workspace, and may be repeated.
func Discard(ctx context.Context, connect func(context.Context) (Backend, error), instance Instance) error {
	backend, err := connect(ctx)
	if err == nil {
		err = backend.Remove(ctx, instance.ID)
	}
	err = errors.Join(err, releaseMounts(instance.ID))
	if instance.SocketFolder != "" {
		err = errors.Join(err, os.RemoveAll(instance.SocketFolder))
	}
	return err
}
