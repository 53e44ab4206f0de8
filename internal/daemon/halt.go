package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

const haltsDocument = "halted-sandboxes"

var errHalted = errors.New("the stop button was pressed")

// haltedError is the state of a sandbox until somebody starts it.
type haltedError struct{ name string }

func (h haltedError) Error() string {
	return "the stop button has cut off sandbox " + h.name + "; bring it back with: sbx start " + h.name
}

func (h haltedError) Public() string {
	return "The stop button has cut off this sandbox. To bring it back, run this on the host:\n  sbx start " + h.name
}

// halts is what the stop button has done. Readers never wait.
type halts struct {
	// editing is held by a press until nothing more can start, and by whoever lifts a cut.
	editing sync.Mutex
	cut     atomic.Pointer[map[string]bool]
	calm    atomic.Pointer[calm]
}

// calm is the time until the next press.
type calm struct {
	context.Context
	end context.CancelFunc
}

func newCalm() *calm {
	ctx, end := context.WithCancel(context.Background())
	return &calm{ctx, end}
}

func (h *halts) current() *calm {
	if h.calm.Load() == nil {
		h.calm.CompareAndSwap(nil, newCalm())
	}
	return h.calm.Load()
}

// watch returns a context that the stop button ends.
func (h *halts) watch(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	until := h.current()
	if until.Err() != nil {
		cancel(errHalted)
	}
	stop := context.AfterFunc(until, func() { cancel(errHalted) })
	return ctx, func() { stop(); cancel(nil) }
}

// check returns a [haltedError] for a sandbox that is cut off.
func (h *halts) check(e *entry) error {
	if cut := h.cut.Load(); cut != nil && (*cut)[e.id] {
		return haltedError{e.name}
	}
	return nil
}

func (d *daemon) loadHalts(ctx context.Context) error {
	var cut map[string]bool
	d.halts.cut.Store(&cut)
	return d.store.Document(ctx, haltsDocument, &cut)
}

func (h *halts) guardPolicy(e *entry) func() (*policy.Policy, error) {
	return func() (*policy.Policy, error) {
		if err := h.check(e); err != nil {
			return nil, err
		}
		return e.policy()
	}
}

// guardServices covers what needs no rule, and so would outlive the cut.
func (h *halts) guardServices(e *entry, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, release := h.watch(r.Context())
		defer release()
		if h.check(e) != nil {
			http.Error(w, haltedError{e.name}.Public(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// liftHalt is for a deliberate start, and not for one that a command or a message brings about.
func (d *daemon) liftHalt(ctx context.Context, e *entry) error {
	if d.halts.check(e) == nil {
		return nil
	}
	d.halts.editing.Lock()
	defer d.halts.editing.Unlock()
	cut := maps.Clone(*d.halts.cut.Load())
	delete(cut, e.id)
	if err := d.store.SetDocument(ctx, haltsDocument, cut); err != nil {
		return err
	}
	d.halts.cut.Store(&cut)
	d.audited(ctx, e, timeline.Record{Kind: timeline.Lifecycle, Action: "reconnected", Detail: "it was started after the stop button"})
	return nil
}

// meetHalt lifts the cut for the launch of an agent, and warns any other command of it.
func (d *daemon) meetHalt(ctx context.Context, e *entry, request api.ProcessRequest, started *api.Process) error {
	switch halted := d.halts.check(e); {
	case halted == nil:
	case request.Remember:
		return invalid(halted)
	case request.Agent:
		return d.liftHalt(ctx, e)
	default:
		started.Notices = append(started.Notices, sandbox.Progress{Kind: sandbox.ProgressWarning, Text: halted.Error()})
	}
	return nil
}

// stopAll goes on past every failure, and past its client's leaving.
func (d *daemon) stopAll(r *http.Request) (api.Halted, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), cleanupTimeout)
	defer cancel()
	defer context.AfterFunc(d.lifetime, cancel)()
	result := api.Halted{Stopped: []string{}, Failed: map[string]string{}}
	entries, paused, failed := d.holdEverything(ctx)
	result.PausedDeployments = append([]string{}, paused...)

	entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.hidden })
	var mu sync.Mutex
	var stopping sync.WaitGroup
	for _, e := range entries {
		stopping.Go(func() {
			wasRunning, err := d.stopHalted(ctx, e.id)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				result.Failed[e.name] = err.Error()
			} else if wasRunning {
				result.Stopped = append(result.Stopped, e.name)
			}
		})
	}
	stopping.Wait()
	slices.Sort(result.Stopped)
	waiting, _ := d.pendingNotes(ctx) // a damaged store is no failure to stop, and the queue reports it
	result.MemoryChanges = len(waiting)
	if failed != nil {
		for _, name := range slices.Sorted(maps.Keys(result.Failed)) { // an error carries no result
			failed = errors.Join(failed, fmt.Errorf("sandbox %s could not be stopped: %s", name, result.Failed[name]))
		}
		return result, refuse(api.CodeFailed, "see what still runs with `sbx ls`, and run this again", "all egress is cut, and %d sandboxes were stopped, but: %v", len(result.Stopped), failed)
	}
	return result, nil
}

// holdEverything cuts egress before it touches the disk, and then keeps more work from starting.
func (d *daemon) holdEverything(ctx context.Context) (entries []*entry, paused []string, failed error) {
	d.halts.editing.Lock()
	defer d.halts.editing.Unlock()
	d.halts.current().end()
	defer d.halts.calm.Store(newCalm())
	entries, cut := d.sandboxes.all(), map[string]bool{}
	for _, e := range entries {
		cut[e.id] = true
	}
	d.halts.cut.Store(&cut)
	for _, e := range entries {
		e.gateway.Recheck()
	}
	for _, e := range entries {
		if e.snapshot().Phase == store.Creating {
			e.cancelCreation(errHalted)
		}
	}
	if err := d.store.SetDocument(ctx, haltsDocument, cut); err != nil {
		failed = fmt.Errorf("the cut will not outlast the daemon: %w", err)
	}
	d.audited(ctx, nil, timeline.Record{Kind: timeline.Lifecycle, Action: "halted", Detail: errHalted.Error()})

	refusals, err := d.pendingApprovals(ctx)
	for _, refusal := range refusals {
		d.auditAnswer(ctx, refusal, errHalted.Error())
	}
	failed = errors.Join(failed, err, d.approvals.drop(ctx, func(store.Approval) bool { return true }))
	service, err := d.usedService()
	if service != nil {
		paused, err = service.Halt(ctx, errHalted.Error())
	}
	return entries, paused, errors.Join(failed, err)
}

func (d *daemon) stopHalted(ctx context.Context, id string) (wasRunning bool, err error) {
	e, err := d.sandboxes.ready(ctx, id)
	if api.HasCode(err, api.CodeNotFound) { // its creation has undone itself
		return false, nil
	} else if err != nil {
		return false, err
	}
	err = d.stopFor(ctx, e, errHalted.Error(), func() bool {
		states, err := engineStates(ctx, e)
		wasRunning = states[e.snapshot().Config.Instance.Key()] == sandbox.StateRunning
		return err != nil || states[e.snapshot().Config.Instance.Key()] != "" // without a container, nothing runs
	})
	return wasRunning, err
}
