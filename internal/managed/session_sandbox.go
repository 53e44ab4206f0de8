package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/session"
	"github.com/sbx/sbx/kit"
)

// Sandboxes makes and uses the sandboxes of sessions, by name. A missing one is [session.ErrNoSandbox].
type Sandboxes interface {
	// Create does nothing if the sandbox is there.
	Create(ctx context.Context, spec SandboxSpec) error
	// Remove does nothing if it is not.
	Remove(ctx context.Context, name string) error
	Names() []string
	// BeginTurn brings the sandbox's notes up to date, and returns its agent's command.
	BeginTurn(ctx context.Context, name, conversation string) (command []string, err error)
	Start(ctx context.Context, name string, process session.Process) (id string, err error)
	Attach(ctx context.Context, name, process string) (io.ReadWriteCloser, error)
	Stop(ctx context.Context, name, process string) error
	// Run runs a command in the workspace to its end. An empty user is the agent's.
	Run(ctx context.Context, name, user string, command []string, input io.Reader) error
}

// SandboxSpec is all that a session asks of its sandbox.
type SandboxSpec struct {
	Name        string
	Kits        []kit.Source
	KitArgs     map[string]string
	Template    string
	Env         []string
	CPUs        float64
	MemoryBytes int64
	Memory      []memory.Attachment
	// Confined leaves out what the user's rules allow to every sandbox.
	Confined bool
	// SecretScopes hold custom secrets that it may use, the first of them winning.
	SecretScopes []string
}

// provisioning is the making of one sandbox.
type provisioning struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (s *Service) sandboxSpec(ctx context.Context, record storedSession) (spec SandboxSpec, err error) {
	environment := record.Environment
	spec = SandboxSpec{
		Name: sandboxName(record.ID), Template: environment.Sandbox.Template, CPUs: environment.Sandbox.CPUs, MemoryBytes: environment.Sandbox.memoryBytes(),
		Confined: environment.confined(), SecretScopes: append([]string{record.ID}, record.VaultIDs...),
	}
	for _, name := range slices.Sorted(maps.Keys(environment.Sandbox.Variables)) {
		spec.Env = append(spec.Env, name+"="+environment.Sandbox.Variables[name])
	}
	var repositories []string
	for _, stored := range record.Resources {
		switch stored.Type {
		case repositoryResource:
			repositories = append(repositories, stored.host())
		case memoryResource:
			spec.Memory = append(spec.Memory, stored.attachment())
		}
	}
	if spec.Kits, spec.KitArgs, err = s.agentKits(ctx, record.Agent.ID, record.Agent.Version); err != nil {
		return spec, err
	}
	mixin, err := environment.mixin(record.Agent.mcpHosts(), repositories)
	if mixin.Spec != nil {
		spec.Kits = append(spec.Kits, mixin)
	}
	return spec, err
}

func (s *Service) liveSessions() int {
	live := map[string]bool{}
	for id := range s.provisions.Range {
		live[id.(string)] = true
	}
	for _, name := range s.host.Sandboxes.Names() {
		if id, ok := sessionOfSandbox(name); ok {
			live[id] = true
		}
	}
	return len(live)
}

// provision makes a session's sandbox in the background, unless that is under
// way. It takes the values of ctx, which say whose engine to use.
func (s *Service) provision(ctx context.Context, id string) *provisioning {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	job := &provisioning{cancel, make(chan struct{})}
	if other, found := s.provisions.LoadOrStore(id, job); found {
		cancel()
		return other.(*provisioning)
	}
	s.background.Go(func() {
		defer close(job.done)
		defer s.provisions.Delete(id)
		defer cancel()
		defer context.AfterFunc(s.lifetime, cancel)()
		err := s.makeSandbox(ctx, id)
		if err != nil && ctx.Err() == nil && !errors.Is(err, ErrClosing) {
			err = s.engine.Terminate(ctx, id, &session.Failure{Message: "the sandbox could not be made: " + withHint(err)})
		}
		if err != nil && ctx.Err() == nil {
			s.host.Log.Warn("cannot make a session's sandbox", "session", id, "error", err)
		}
	})
	return job
}

// ErrClosing is how [Sandboxes] says that the daemon is stopping. The next one tries again.
var ErrClosing = session.ErrClosing

func (s *Service) makeSandbox(ctx context.Context, id string) error {
	record, err := s.sessions().get(ctx, id)
	summary, ended := s.engine.Summary(ctx, id)
	if err != nil || record.HasSandbox || ended != nil || summary.Status == session.Terminated {
		return err
	}
	spec, err := s.sandboxSpec(ctx, record)
	if err == nil {
		err = s.host.Sandboxes.Create(ctx, spec)
	}
	if err == nil {
		err = s.runScript(ctx, id, "0", foldersScript, nil)
	}
	if err == nil {
		_, err = s.sessions().change(ctx, id, func(record *storedSession) error { record.HasSandbox = true; return nil })
	}
	if err == nil {
		_ = s.placeResources(ctx, id) // a turn tries again, and reports
	}
	return err
}

func (s *Service) awaitSandbox(ctx context.Context, id string) (storedSession, error) {
	for delay := time.Duration(0); ; delay = time.Second {
		record, err := s.sessions().get(ctx, id)
		if err != nil || record.HasSandbox {
			return record, err
		}
		if summary, err := s.engine.Summary(ctx, id); err != nil || summary.Status == session.Terminated {
			return record, session.ErrNoSandbox
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return record, ctx.Err()
		}
		select {
		case <-s.provision(ctx, id).done:
		case <-ctx.Done():
			return record, ctx.Err()
		}
	}
}

// dismantle removes what a session that has ended still holds.
func (s *Service) dismantle(ctx context.Context, id string) error {
	if job, found := s.provisions.Load(id); found {
		job.(*provisioning).cancel()
		<-job.(*provisioning).done
	}
	defer s.locks.Delete(id)
	return cmp.Or(s.host.Sandboxes.Remove(ctx, sandboxName(id)), s.host.Secrets.DeleteScope(id))
}

// turnHost is the [session.Host].
type turnHost struct{ *Service }

func (h turnHost) Prepare(ctx context.Context, id string, message []session.Block) (setup session.Setup, err error) {
	record, err := h.awaitSandbox(ctx, id)
	if err != nil {
		return setup, err
	}
	if setup.Command, err = h.host.Sandboxes.BeginTurn(ctx, sandboxName(id), id); err != nil {
		return setup, err
	}
	if err := h.placeResources(ctx, id); err != nil {
		return setup, err
	}
	setup.Config = record.Agent.config()
	for i, server := range setup.Config.Servers {
		if setup.Config.Servers[i].Placeholder, err = h.mcpPlaceholder(ctx, record.VaultIDs, server.URL); err != nil {
			return setup, err
		}
	}
	adapter := session.AdapterFor(setup.Command) // `sbx recreate` may have changed the kits
	if adapter != session.Text {
		setup.Config.System = record.withGuide(setup.Config.System)
	}
	setup.Message, err = h.withFiles(ctx, "content", message)
	return setup, cmp.Or(err, setup.Config.Check(adapter))
}

func (h turnHost) Start(ctx context.Context, id string, process session.Process) (string, error) {
	return h.host.Sandboxes.Start(ctx, sandboxName(id), process)
}

func (h turnHost) Attach(ctx context.Context, id, process string) (io.ReadWriteCloser, error) {
	return h.host.Sandboxes.Attach(ctx, sandboxName(id), process)
}

func (h turnHost) Stop(ctx context.Context, id, process string) error {
	return h.host.Sandboxes.Stop(ctx, sandboxName(id), process)
}

func (h turnHost) Collect(ctx context.Context, id string) error {
	record, err := h.sessions().get(ctx, id)
	for _, stored := range record.Resources {
		if stored.Type == memoryResource {
			h.host.ExchangeMemory(ctx, stored.Store)
		}
	}
	if err = cmp.Or(err, h.runScript(ctx, id, "", outputsScript, nil)); err != nil && !errors.Is(err, session.ErrNoProcess) {
		return fmt.Errorf("not every file in %s was handed out: %w", outputsFolder, err)
	}
	return nil
}
