package daemon

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

// The daemon ends what a killed client cannot: its headless agent, and its --rm
// sandbox. Both duties are in the sandbox's record, so the next daemon inherits them.
const (
	watchEvery = 250 * time.Millisecond
	// arrivalPatience is how long a client has to reach something new, or a new daemon.
	arrivalPatience = 10 * time.Second
	// returnPatience is how long it has to replace a connection that broke.
	returnPatience = 2 * time.Second
)

// holds counts the clients of each watched process and sandbox, by its ID.
type holds struct{ byID sync.Map }

type holdCount struct {
	now atomic.Int32
	// lately says that one came since the last look.
	lately atomic.Bool
}

// take does nothing for an ID that is not watched.
func (h *holds) take(id string) (release func()) {
	found, watched := h.byID.Load(id)
	if !watched {
		return func() {}
	}
	count := found.(*holdCount)
	count.now.Add(1)
	count.lately.Store(true)
	return func() { count.now.Add(-1) }
}

func (h *holds) has(id string) bool {
	found, watched := h.byID.Load(id)
	return watched && found.(*holdCount).now.Load() > 0
}

// hold lasts as long as its request.
func (d *daemon) hold(r *http.Request) (struct{}, error) {
	e, err := d.sandboxes.find(r.PathValue("name"))
	if err != nil {
		return struct{}{}, err
	}
	defer d.holds.take(e.id)()
	<-r.Context().Done()
	return struct{}{}, nil
}

func (d *daemon) keepSandbox(r *http.Request) (struct{}, error) {
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err == nil {
		err = d.makeLasting(r.Context(), e)
	}
	return struct{}{}, err
}

func (d *daemon) makeLasting(ctx context.Context, e *entry) error {
	return d.update(ctx, e, nil, func(record *store.Sandbox) { record.Ephemeral = false })
}

// watchRuns takes up the duties in a sandbox's record.
func (d *daemon) watchRuns(record store.Sandbox) {
	for _, process := range record.HeadlessAgents {
		d.watchHeadless(record.Config.Instance.ID, process)
	}
	if record.Ephemeral {
		d.watchEphemeral(record.Config.Instance.ID)
	}
}

// tether makes sure that a headless agent does not outlive its client.
func (d *daemon) tether(ctx context.Context, e *entry, process string) error {
	d.watchHeadless(e.id, process)
	return d.update(ctx, e, nil, func(record *store.Sandbox) {
		record.HeadlessAgents = append(slices.Clone(record.HeadlessAgents), process)
	})
}

// watch calls look regularly while id has no client, until look is done or the
// sandbox or the daemon has gone. overdue says that no client is expected any more.
func (d *daemon) watch(sandboxID, id string, look func(ctx context.Context, e *entry, overdue bool) (done bool, err error)) {
	ctx, count, deadline := d.lifetime, new(holdCount), time.Now().Add(arrivalPatience)
	d.holds.byID.Store(id, count)
	d.background.Go(func() {
		defer d.holds.byID.Delete(id)
		for pause := watchEvery; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			e, err := d.sandboxes.ready(ctx, sandboxID)
			if err != nil {
				return
			}
			held := count.now.Load() > 0
			if count.lately.Swap(false) || held {
				deadline = time.Now().Add(returnPatience)
			}
			if held {
				continue
			}
			switch done, err := look(ctx, e, time.Now().After(deadline)); {
			case ctx.Err() != nil, done && err == nil:
				return
			case err != nil:
				d.log.Warn("cannot watch over a run", "sandbox", e.name, "error", err)
				pause = min(2*pause, time.Minute)
			default:
				pause = watchEvery
			}
		}
	})
}

func (d *daemon) watchHeadless(sandboxID, process string) {
	d.watch(sandboxID, process, func(ctx context.Context, e *entry, overdue bool) (bool, error) {
		agents, err := e.box.Labelled(ctx, agentLabel)
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(agents, func(p sandbox.ProcessState) bool { return p.ID == process }) {
			if !overdue || d.holds.has(process) {
				return false, nil
			}
			d.log.Info("stopping a headless agent that has lost its client", "sandbox", e.name)
			if err := e.box.StopProcess(ctx, process); err != nil && !errors.Is(err, sandbox.ErrNoProcess) {
				return false, err
			}
		}
		return true, d.update(ctx, e, nil, func(record *store.Sandbox) {
			record.HeadlessAgents = slices.DeleteFunc(slices.Clone(record.HeadlessAgents), func(id string) bool { return id == process })
		})
	})
}

// watchEphemeral removes a sandbox once it has neither a client nor an agent.
func (d *daemon) watchEphemeral(sandboxID string) {
	d.watch(sandboxID, sandboxID, func(ctx context.Context, e *entry, overdue bool) (bool, error) {
		if record := e.snapshot(); !record.Ephemeral || !overdue || len(record.HeadlessAgents) > 0 {
			return !record.Ephemeral, nil
		}
		agents, err := e.box.Labelled(ctx, agentLabel)
		if err != nil || slices.ContainsFunc(agents, func(p sandbox.ProcessState) bool { return !p.Exited }) {
			return false, err
		}
		switch unfetched := d.unfetched(ctx, e); {
		case ctx.Err() != nil, d.holds.has(sandboxID):
			return false, nil
		case len(unfetched) > 0:
			d.log.Info("keeping a --rm sandbox that holds unfetched work", "sandbox", e.name)
			return true, errors.Join(d.stopOnRequest(ctx, e), d.makeLasting(ctx, e))
		}
		_, err = d.remove(ctx, e)
		return true, err
	})
}
