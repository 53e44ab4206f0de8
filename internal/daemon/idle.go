package daemon

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/sandbox"
)

const idleCheckEvery = 500 * time.Millisecond

// activity tells how long nobody has used a sandbox. Its zero value is ready.
type activity struct {
	requests atomic.Int32
	// idleSince is nil until a check finds the sandbox idle, and again after any use.
	idleSince atomic.Pointer[time.Time]
	checking  atomic.Bool
}

// begin counts a use, until end is called.
func (a *activity) begin() (end func()) {
	a.requests.Add(1)
	return func() {
		a.idleSince.Store(nil)
		a.requests.Add(-1)
	}
}

// counted makes every request below a sandbox's path a use of it for as long
// as it lasts, but for those that only watch.
func (d *daemon) counted(pattern string, next http.HandlerFunc) http.HandlerFunc {
	uses := strings.Contains(pattern, " /v1/sandboxes/{name}/") && !strings.HasSuffix(pattern, "/output")
	return func(w http.ResponseWriter, r *http.Request) {
		d.log.Debug("request", "route", pattern, "name", r.PathValue("name"))
		if e, err := d.sandboxes.find(r.PathValue("name")); uses && err == nil {
			defer e.activity.begin()()
		}
		next(w, r)
	}
}

func (d *daemon) watchIdle(ctx context.Context) {
	for ticks := time.Tick(idleCheckEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		limit, off := time.ParseDuration(setting(d, (*settings.Settings).String, settings.SandboxIdleStop))
		for _, e := range d.sandboxes.listed() {
			if off != nil {
				e.activity.idleSince.Store(nil)
			} else if !e.activity.checking.Swap(true) { // one that does not answer holds up no other
				d.background.Go(func() {
					defer e.activity.checking.Store(false)
					d.stopIfIdle(ctx, e, limit)
				})
			}
		}
	}
}

func (e *entry) isIdle(ctx context.Context) bool {
	record := e.snapshot()
	return e.isReady() && !record.Detached && e.activity.requests.Load() == 0 && e.sessions.Load() == 0 &&
		e.box.Idle(ctx) && len(summarise(e, string(sandbox.StateRunning)).Ports) == 0
}

func (d *daemon) stopIfIdle(ctx context.Context, e *entry, limit time.Duration) {
	since := e.activity.idleSince.Load()
	switch {
	case !e.isIdle(ctx):
		e.activity.idleSince.Store(nil)
	case since == nil:
		e.activity.idleSince.Store(new(time.Now()))
	case time.Since(*since) >= limit:
		stopped := false
		err := e.box.StopIf(ctx, func() bool {
			stopped = e.activity.requests.Load() == 0 && e.activity.idleSince.Load() == since
			return stopped
		})
		if e.activity.idleSince.Store(nil); err != nil {
			d.log.Warn("cannot stop an idle sandbox", "sandbox", e.name, "error", err)
		} else if stopped {
			e.mcp.Close()
			d.log.Info("idle sandbox stopped", "sandbox", e.name, "id", e.id)
			d.emitSandbox(ctx, e, event.Stopped, "idle for "+limit.String())
		}
	}
}

func (d *daemon) stopOnRequest(ctx context.Context, e *entry) error {
	return d.stopFor(ctx, e, "", func() bool { return true })
}

// withState calls work once no start or stop is under way, and lets none begin meanwhile.
func (e *entry) withState(ctx context.Context, work func(running bool) error) (err error) {
	waited := e.box.StopIf(ctx, func() bool {
		var states map[string]sandbox.State
		if states, err = engineStates(ctx, e); err == nil {
			err = work(states[e.snapshot().Config.Instance.Key()] == sandbox.StateRunning)
		}
		return false
	})
	return cmp.Or(waited, err)
}

// stopFor records an event only if there was something to stop.
func (d *daemon) stopFor(ctx context.Context, e *entry, reason string, wanted func() bool) error {
	d.exchangeNotes(ctx, e)
	wasRunning := false
	err := e.box.StopIf(ctx, func() bool {
		if !wanted() {
			return false
		}
		states, _ := engineStates(ctx, e) // stopping reports an engine's failure
		wasRunning = states[e.snapshot().Config.Instance.Key()] == sandbox.StateRunning
		return true
	})
	if err == nil && wasRunning {
		e.mcp.Close()
		d.emitSandbox(ctx, e, event.Stopped, reason)
	}
	return err
}
