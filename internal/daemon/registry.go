package daemon

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/mcpgateway"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/sandbox"
)

// entry is a sandbox that the daemon is serving. A change of kits makes a new one.
type entry struct {
	id, name string
	plan     *kit.Plan
	ownRules []policy.Rule
	policy   func() (*policy.Policy, error)
	routes   []route
	ties     store.SessionTies
	gateway  *proxy.Gateway
	backend  func(context.Context) (sandbox.Backend, error)
	// hidden marks the sandbox in which a template is built.
	hidden bool
	// consenting binds the plan's credentials while the sandbox is created.
	// The bindings are written only if it succeeds.
	consenting atomic.Bool
	sessions   atomic.Int32
	activity   activity
	budget     budget
	// claimed is set by the one removal or change that may end this entry.
	claimed atomic.Bool
	// expiring is set while the end of its lifetime is being seen to.
	expiring atomic.Bool
	// results holds a token while it publishes or checkpoints.
	results chan struct{}
	mcp     mcpgateway.Pool

	// settled is closed when creation has succeeded or been undone. Only the
	// creation itself may use box before then.
	settled        chan struct{}
	cancelCreation context.CancelCauseFunc
	box            *sandbox.Sandbox

	mu     sync.Mutex
	record store.Sandbox
}

func (e *entry) snapshot() store.Sandbox {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.record
}

func (e *entry) isSettled() bool {
	select {
	case <-e.settled:
		return true
	default:
		return false
	}
}

// isReady reports whether box may be used now.
func (e *entry) isReady() bool { return e.isSettled() && e.snapshot().Phase == store.Ready }

func (e *entry) awaitSettled(ctx context.Context) error {
	select {
	case <-e.settled:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// scopeID is the scope of rules and secrets. A nil entry is the global one.
func (e *entry) scopeID() string {
	if e == nil {
		return ""
	}
	return e.id
}

func (e *entry) scopeName() string {
	if e == nil {
		return ""
	}
	return e.name
}

// registry finds entries by name or ID. Its zero value is empty.
type registry struct {
	mu      sync.Mutex
	entries []*entry
}

func errNameInUse(name string) error {
	return refuse(api.CodeExists, "attach to it with `sbx run --name "+name+"`, remove it with `sbx rm "+name+"`, or choose another --name",
		"a sandbox named '%s' already exists", name)
}

func errNoSandbox(name string) error {
	return refuse(api.CodeNotFound, "list the sandboxes with: sbx ls", "sandbox '%s' not found", name)
}

func errClaimed(name string) error {
	return refuse(api.CodeInUse, "see how it stands with `sbx ls`, then run the command again", "another command is changing or removing sandbox '%s'", name)
}

func (r *registry) add(e *entry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	at, taken := slices.BinarySearchFunc(r.entries, e.name, func(other *entry, name string) int { return cmp.Compare(other.name, name) })
	if taken {
		return errNameInUse(e.name)
	}
	r.entries = slices.Insert(r.entries, at, e)
	return nil
}

func (r *registry) remove(e *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = slices.DeleteFunc(r.entries, func(other *entry) bool { return other == e })
}

func (r *registry) swap(old, next *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if at := slices.Index(r.entries, old); at >= 0 {
		r.entries[at] = next
	}
}

// all returns the entries, sorted by name.
func (r *registry) all() []*entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.entries)
}

func (r *registry) listed() []*entry {
	return slices.DeleteFunc(r.all(), func(e *entry) bool { return e.hidden })
}

func (r *registry) find(name string) (*entry, error) {
	for _, e := range r.listed() {
		if e.name == name || e.id == name {
			return e, nil
		}
	}
	return nil, errNoSandbox(name)
}

// findScope returns nil, the global scope, for an empty name.
func (r *registry) findScope(name string) (*entry, error) {
	if name == "" {
		return nil, nil
	}
	return r.find(name)
}

// ready waits for a sandbox that is still being created or changed.
func (r *registry) ready(ctx context.Context, name string) (*entry, error) {
	for {
		e, err := r.find(name)
		switch {
		case err != nil:
			return nil, err
		case !e.isSettled():
			if err := e.awaitSettled(ctx); err != nil {
				return nil, err
			}
		case e.snapshot().Phase != store.Ready:
			return nil, errNoSandbox(name)
		default:
			return e, nil
		}
	}
}
