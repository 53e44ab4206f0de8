// Package dashboard is the live screen of sandboxes, approvals and traffic.
package dashboard

import (
	"context"
	"io"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/sandbox"
)

// Watcher is the part of [api.Client] that fills the screen.
type Watcher interface {
	Sandboxes(context.Context) ([]api.Sandbox, error)
	Approvals(context.Context) ([]api.Approval, error)
	LogRecords(ctx context.Context, sandbox string, limit int) ([]api.LogRecord, error)
}

// Actor is the part of [api.Client] that the keys use.
type Actor interface {
	Start(ctx context.Context, name string, request api.StartRequest, report func(sandbox.Progress)) (api.Sandbox, error)
	Stop(ctx context.Context, name string) (api.Sandbox, error)
	Respond(ctx context.Context, id, option string) (api.ApprovalResult, error)
}

// Options is what [Run] needs.
type Options struct {
	// In and Out are a terminal.
	In      io.Reader
	Out     io.Writer
	Colour  bool
	Watcher Watcher
	Actor   Actor
	// Open runs an sbx command, which has the terminal until it returns.
	Open func(arguments ...string) error
}

// Run shows the dashboard until the user quits or ctx ends.
func Run(ctx context.Context, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	program := tea.NewProgram(&model{ctx: ctx, Options: options}, tea.WithInput(options.In), tea.WithOutput(options.Out), tea.WithoutSignalHandler())
	defer context.AfterFunc(ctx, program.Quit)()
	_, err := program.Run()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

const (
	refreshEvery = time.Second
	// refreshTimeout outlasts the daemon's wait for an engine.
	refreshTimeout = 10 * time.Second
	trafficRecords = 200
)

// snapshot is what the daemon said at one time.
type snapshot struct {
	sandboxes []api.Sandbox
	approvals []api.Approval
	traffic   []api.LogRecord
	err       error
}

func (m *model) refresh() tea.Msg {
	ctx, cancel := context.WithTimeout(m.ctx, refreshTimeout)
	defer cancel()
	var s snapshot
	if s.sandboxes, s.err = m.Watcher.Sandboxes(ctx); s.err != nil {
		return s
	}
	if s.approvals, s.err = m.Watcher.Approvals(ctx); s.err != nil {
		return s
	}
	s.traffic, s.err = m.Watcher.LogRecords(ctx, "", trafficRecords)
	return s
}

// visit is a function that Bubble Tea lends the terminal to.
type visit func() error

func (v visit) Run() error        { return v() }
func (visit) SetStdin(io.Reader)  {}
func (visit) SetStdout(io.Writer) {}
func (visit) SetStderr(io.Writer) {}
