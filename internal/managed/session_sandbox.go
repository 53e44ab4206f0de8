package managed

import (
	"cmp"
	"context"
	"errors"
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
	// Deployment is the ID of the one that began the session, if one did.
	Deployment string
}

// provisioning is the making of one sandbox.
type provisioning struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (s *Service) sandboxSpec(ctx context.Context, record storedSession) (spec SandboxSpec, err error) {
	environment := record.Environment
	spec = SandboxSpec{
		Name: SandboxName(record.ID), Template: environment.Sandbox.Template, CPUs: environment.Sandbox.CPUs, MemoryBytes: environment.Sandbox.memoryBytes(),
		Confined: environment.confined(), SecretScopes: append([]string{record.ID}, record.VaultIDs...),
		Deployment: *cmp.Or(record.DeploymentID, new("")),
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
func (s *Service) provision(ctx context.Context, id string) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	job := &provisioning{cancel, make(chan struct{})}
	if _, found := s.provisions.LoadOrStore(id, job); found {
		cancel()
		return
	}
	finish := func() {
		cancel()
		s.provisions.Delete(id)
		close(job.done)
	}
	if !s.spawn(func() {
		defer finish()
		defer context.AfterFunc(s.lifetime, cancel)()
		err := s.makeSandbox(ctx, id)
		if err != nil && ctx.Err() == nil && !errors.Is(err, ErrClosing) {
			err = s.engine.Terminate(ctx, id, &session.Failure{Message: "the sandbox could not be made: " + withHint(err)})
			err = cmp.Or(err, s.release(ctx, id))
		}
		if err != nil && ctx.Err() == nil {
			s.host.Log.Warn("cannot make a session's sandbox", "session", id, "error", err)
		}
	}) {
		finish()
	}
}

// ErrClosing is how [Sandboxes] says that the daemon is stopping. The next one tries again.
var ErrClosing = session.ErrClosing

func (s *Service) makeSandbox(ctx context.Context, id string) error {
	record, err := s.sessions().get(ctx, id)
	if err != nil || record.HasSandbox {
		return err
	}
	if ended, err := s.hasEnded(ctx, id); err != nil || ended {
		return err
	}
	spec, err := s.sandboxSpec(ctx, record)
	if err == nil {
		err = s.host.Sandboxes.Create(ctx, spec)
	}
	if err == nil {
		_, err = s.sessions().change(ctx, id, func(record *storedSession) error { record.HasSandbox = true; return nil })
	}
	// A turn tries these again, and reports. The owner may be replacing the container just now.
	if err == nil && s.furnish(ctx, record) == nil {
		_ = s.placeResources(ctx, id)
	}
	return err
}

func (s *Service) awaitSandbox(ctx context.Context, id string) (storedSession, error) {
	for delay := time.Duration(0); ; delay = time.Second {
		if job, found := s.provisions.Load(id); found { // it also clones, and an interrupt must not wait for that
			select {
			case <-job.(*provisioning).done:
			case <-ctx.Done():
				return storedSession{}, ctx.Err()
			}
		}
		record, err := s.sessions().get(ctx, id)
		if err != nil || record.HasSandbox {
			return record, err
		}
		if ended, err := s.hasEnded(ctx, id); err != nil || ended {
			return record, cmp.Or(err, session.ErrNoSandbox)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return record, ctx.Err()
		}
		s.provision(ctx, id)
	}
}
