package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/session"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/stream"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/sandbox"
)

// sessionSandboxes is [managed.Sandboxes].
type sessionSandboxes struct{ *daemon }

type tiesInContext struct{}

// tiesOf is zero unless the work is the making of a session's sandbox. No request can say so.
func tiesOf(ctx context.Context) store.SessionTies {
	ties, _ := ctx.Value(tiesInContext{}).(store.SessionTies)
	return ties
}

func (d sessionSandboxes) Create(ctx context.Context, spec managed.SandboxSpec) error {
	if _, err := d.sandboxes.ready(ctx, spec.Name); err == nil {
		return nil
	}
	ties := store.SessionTies{Confined: spec.Confined, SecretScopes: spec.SecretScopes, Deployment: spec.Deployment}
	ctx, from := d.asSession(context.WithValue(asSchedule(ctx, ties), tiesInContext{}, ties))
	_, err := d.create(ctx, from.shell, api.CreateRequest{
		Caller: from.caller, Name: spec.Name, Kits: spec.Kits, KitArgs: spec.KitArgs, Template: spec.Template, Env: spec.Env,
		CPUs: spec.CPUs, MemoryBytes: spec.MemoryBytes, Memory: spec.Memory,
	}, func(progress sandbox.Progress) {
		if progress.Kind == sandbox.ProgressWarning {
			d.log.Warn("a session's sandbox lacks something", "sandbox", spec.Name, "warning", progress.Text)
		}
	})
	return d.inSessionTerms(err)
}

func (d sessionSandboxes) inSessionTerms(err error) error {
	switch {
	case err != nil && d.lifetime.Err() != nil:
		return managed.ErrClosing
	case errors.Is(err, sandbox.ErrNoProcess), errors.Is(err, sandbox.ErrStopped):
		return fmt.Errorf("%w, since the sandbox was stopped during the turn", session.ErrNoProcess)
	}
	return err
}

func (d sessionSandboxes) use(ctx context.Context, name string, work func(*entry) error) error {
	e, err := d.sandboxes.ready(ctx, name)
	if api.HasCode(err, api.CodeNotFound) {
		return session.ErrNoSandbox
	} else if err != nil {
		return err
	}
	defer e.activity.begin()()
	return d.inSessionTerms(work(e))
}

func (d sessionSandboxes) Remove(ctx context.Context, name string) error {
	e, missing := d.sandboxes.find(name)
	if missing != nil {
		return nil //nolint:nilerr // it is gone already
	}
	_, err := d.removeFor(asSchedule(ctx, e.ties), e, "its session ended")
	return err
}

func (d sessionSandboxes) Names() (names []string) {
	for _, e := range d.sandboxes.listed() {
		names = append(names, e.name)
	}
	return names
}

func (d sessionSandboxes) BeginTurn(ctx context.Context, name, conversation string) (command []string, err error) {
	err = d.use(ctx, name, func(e *entry) error {
		command = e.snapshot().Config.AgentCommand(false, nil)
		if len(command) == 0 {
			return errors.New("the agent's kit has no command to run; set sandbox.entrypoint in it")
		}
		if err := d.halts.check(e); err != nil {
			return err
		}
		if err := e.box.Start(asSchedule(ctx, e.ties)); err != nil {
			return err
		}
		d.ensureBaseline(ctx, e)
		return d.beginRun(ctx, e, conversation)
	})
	return command, err
}

func (d sessionSandboxes) Start(ctx context.Context, name string, process session.Process) (id string, err error) {
	err = d.use(ctx, name, func(e *entry) error {
		started, err := e.box.Labelled(ctx, process.Label)
		if len(started) > 0 {
			id = started[0].ID
		} else if err == nil {
			id, err = e.box.StartProcess(ctx, sandbox.Process{Command: process.Command, Env: process.Env, Label: process.Label, Stdin: true, Supervised: true})
			if err == nil { // its arguments hold the agent's prompt
				d.audited(asSchedule(ctx, e.ties), e, timeline.Record{Kind: timeline.Command, Action: "ran", Subject: process.Command[0], Detail: "the agent, for a session's turn"})
			}
		}
		return err
	})
	return id, err
}

func (d sessionSandboxes) Attach(ctx context.Context, name, process string) (conn io.ReadWriteCloser, err error) {
	err = d.use(ctx, name, func(e *entry) (err error) {
		conn, err = e.box.Attach(ctx, process)
		return err
	})
	return conn, err
}

func (d sessionSandboxes) Stop(ctx context.Context, name, process string) error {
	return d.use(ctx, name, func(e *entry) error { return e.box.StopProcess(ctx, process) })
}

func (d sessionSandboxes) Run(ctx context.Context, name, user string, command []string, input io.Reader) error {
	return d.use(ctx, name, func(e *entry) error {
		return e.box.Visit(ctx, sandbox.Process{Command: command, User: user, Stdin: input != nil}, func(conn io.ReadWriteCloser) error {
			_, err := stream.Feed(ctx, conn, input)
			return err
		})
	})
}
