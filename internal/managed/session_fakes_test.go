package managed

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/openapi/openapitest"
	"github.com/sbx/sbx/internal/session"
)

// fakeSandboxes keeps the files that are put in them. Their agents are gone as soon as they start.
type fakeSandboxes struct {
	mu    sync.Mutex
	specs map[string]SandboxSpec
	files map[string]string
	// before sees "create" and each script, and may hold it up or fail it.
	before func(ctx context.Context, step string) error
}

func (f *fakeSandboxes) on(step string, do func(context.Context) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.before = func(ctx context.Context, at string) error {
		if at != step {
			return nil
		}
		return do(ctx)
	}
}

// hold returns a channel that tells of the step being reached, and one whose closing lets it go on.
func (f *fakeSandboxes) hold(step string) (reached, proceed chan struct{}) {
	reached, proceed = make(chan struct{}, 100), make(chan struct{})
	f.on(step, func(ctx context.Context) error {
		reached <- struct{}{}
		select {
		case <-proceed:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	return reached, proceed
}

func (f *fakeSandboxes) do(ctx context.Context, name, step string, work func()) error {
	f.mu.Lock()
	before := f.before
	f.mu.Unlock()
	if before != nil {
		if err := before(ctx, step); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, found := f.specs[name]; !found && step != "create" {
		return session.ErrNoSandbox
	}
	work()
	return nil
}

func (f *fakeSandboxes) Create(ctx context.Context, spec SandboxSpec) error {
	return f.do(ctx, spec.Name, "create", func() { f.specs[spec.Name] = spec })
}

func (f *fakeSandboxes) Remove(_ context.Context, name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.specs, name)
	return nil
}

func (f *fakeSandboxes) Names() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.specs))
}

func (f *fakeSandboxes) BeginTurn(ctx context.Context, name, _ string) ([]string, error) {
	return []string{"bash"}, f.do(ctx, name, "turn", func() {})
}

func (*fakeSandboxes) Start(context.Context, string, session.Process) (string, error) {
	return "1", nil
}

func (*fakeSandboxes) Attach(context.Context, string, string) (io.ReadWriteCloser, error) {
	return nil, session.ErrNoProcess
}

func (*fakeSandboxes) Stop(context.Context, string, string) error { return nil }

func (f *fakeSandboxes) Run(ctx context.Context, name, _ string, command []string, input io.Reader) error {
	return f.do(ctx, name, command[2], func() {
		switch command[2] {
		case fileScript:
			content, _ := io.ReadAll(input)
			f.files[command[4]] = string(content)
		case removeScript:
			delete(f.files, command[4])
		}
	})
}

// sessionRig has an agent and an environment, and holds every answer to the OpenAPI document.
type sessionRig struct {
	*rig
	agent, environment any
}

func newSessionRig(t *testing.T, adjust ...func(*Host)) sessionRig {
	r := newRig(t, adjust...)
	document, err := os.ReadFile("../../docs/openapi.json")
	check(t, err)
	r.client.Transport = openapitest.New(t, document, http.DefaultTransport)
	return sessionRig{r, r.must("POST /v1/agents", object{"name": "a", "model": "m", "kits": []string{"shell"}})["id"], r.must("POST /v1/environments", object{"name": "e"})["id"]}
}

func (r sessionRig) body(changes object) object {
	body := object{"agent": r.agent, "environment_id": r.environment}
	maps.Copy(body, changes)
	return body
}

// begin returns a session's ID, and its path with a space before it.
func (r sessionRig) begin(changes object) (id, path string) {
	r.t.Helper()
	id = fmt.Sprint(r.must("POST /v1/sessions", r.body(changes))["id"])
	return id, " /v1/sessions/" + id
}

func (r sessionRig) send(path string, event object) {
	r.t.Helper()
	r.must("POST"+path+"/events", object{"events": []object{event}})
}

func userMessage(text string) object {
	return object{"type": "user.message", "content": []object{{"type": "text", "text": text}}}
}

func (r sessionRig) eventually(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("still waiting for " + what)
		}
	}
}

// awaitEvent waits for these words among a session's events.
func (r sessionRig) awaitEvent(path, words string) {
	r.t.Helper()
	r.eventually(words, func() bool { return strings.Contains(fmt.Sprint(r.must("GET"+path+"/events", nil)), words) })
}

func (r sessionRig) awaitMade(id string) {
	r.t.Helper()
	r.eventually("the sandbox", func() bool { _, busy := r.provisions.Load(id); return !busy })
}

// wantHeld waits until that many sandboxes and secrets are left.
func (r sessionRig) wantHeld(sandboxes, secrets int) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("%d sandboxes and %d secrets", sandboxes, secrets), func() bool {
		stored, err := r.host.Secrets.List()
		return err == nil && len(stored) == secrets && len(r.boxes.Names()) == sandboxes
	})
}
