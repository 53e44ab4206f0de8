package daemon

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/store"
)

const (
	expiryCheckEvery = 250 * time.Millisecond
	expiryRetry      = 30 * time.Second
	tidyEvery        = time.Hour
	longestTTL       = 10 * 365 * 24 * time.Hour
)

func checkTTL(request api.TTLRequest, current *api.Lifetime) error {
	switch {
	case request.TTL < 0 || 0 < request.TTL && request.TTL < time.Second || request.TTL > longestTTL:
		return refuse(api.CodeInvalid, "give a time such as 30m or 12h", "a lifetime is between a second and ten years")
	case !slices.Contains([]string{"", api.OnTimeoutStop, api.OnTimeoutDelete}, request.OnTimeout):
		return refuse(api.CodeInvalid, "choose stop or delete", "%.40q is not something to do on a timeout", request.OnTimeout)
	case current == nil && request.TTL == 0 && request.OnTimeout != "":
		return refuse(api.CodeInvalid, "give it a lifetime too, such as 30m", "--on-timeout has no effect on a sandbox that has no lifetime")
	}
	return nil
}

func (d *daemon) setTTL(r *http.Request, request api.TTLRequest) (api.Sandbox, error) {
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		return api.Sandbox{}, err
	}
	if err := checkTTL(request, e.snapshot().Lifetime); err != nil {
		return api.Sandbox{}, err
	}
	if request.Extend && e.snapshot().Lifetime == nil {
		return api.Sandbox{}, refuse(api.CodeInvalid, "set one by leaving out the +", "sandbox '%s' has no lifetime to extend", e.name)
	}
	err = d.update(r.Context(), e, nil, func(record *store.Sandbox) { record.Lifetime = changedLifetime(record.Lifetime, request, time.Now()) })
	return survey(r.Context(), []*entry{e})[0], err
}

func changedLifetime(current *api.Lifetime, request api.TTLRequest, now time.Time) *api.Lifetime {
	if request.Off || current == nil && request.TTL == 0 {
		return nil
	}
	next := *cmp.Or(current, &api.Lifetime{OnTimeout: api.OnTimeoutStop})
	next.OnTimeout = cmp.Or(request.OnTimeout, next.OnTimeout)
	switch {
	case request.TTL == 0:
	case !request.Extend:
		next.TTL, next.ExpiresAt = request.TTL, now.Add(request.TTL).UTC()
	case next.ExpiresAt.IsZero():
		next.TTL = min(next.TTL+request.TTL, longestTTL)
	default:
		next.ExpiresAt = next.ExpiresAt.Add(request.TTL)
	}
	return &next
}

// startClock gives a sandbox that is new, or was stopped for its lifetime, the whole of it.
func startClock(record *store.Sandbox) {
	if old := record.Lifetime; old != nil && old.ExpiresAt.IsZero() {
		record.Lifetime = &api.Lifetime{ExpiresAt: time.Now().Add(old.TTL).UTC(), TTL: old.TTL, OnTimeout: old.OnTimeout}
	}
}

// watchExpiry ends sandboxes, artifacts and checkpoints, also those whose time came while no daemon ran.
func (d *daemon) watchExpiry(ctx context.Context) {
	var tidied time.Time
	for ticks := time.Tick(expiryCheckEvery); ; {
		now := time.Now().Round(0) // the wall clock goes on while the machine sleeps
		for _, e := range d.sandboxes.listed() {
			lifetime := e.snapshot().Lifetime
			if lifetime != nil && !lifetime.ExpiresAt.IsZero() && now.After(lifetime.ExpiresAt) && e.isReady() && !e.expiring.Swap(true) {
				d.background.Go(func() {
					if err := d.expire(ctx, e, lifetime); err != nil && ctx.Err() == nil {
						d.log.Warn("cannot end a sandbox whose time is up", "sandbox", e.name, "error", err)
						time.AfterFunc(expiryRetry, func() { e.expiring.Store(false) })
						return
					}
					e.expiring.Store(false)
				})
			}
		}
		if now.Sub(tidied) > tidyEvery {
			tidied = now
			d.background.Go(func() { d.dropExpiredResults(now) })
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// expire stops first, so that nothing changes between the look for unsaved work and the removal.
func (d *daemon) expire(ctx context.Context, e *entry, lifetime *api.Lifetime) error {
	isStillDue := func() bool { return e.snapshot().Lifetime == lifetime }
	reason := "its lifetime ended"
	if err := d.stopFor(ctx, e, reason, isStillDue); err != nil || !isStillDue() {
		return err
	}
	if lifetime.OnTimeout == api.OnTimeoutDelete {
		work := d.unfetched(ctx, e)
		if ctx.Err() != nil || !isStillDue() {
			return nil
		}
		if len(work) == 0 {
			_, err := d.removeFor(ctx, e, reason)
			return err
		}
		d.log.Info("keeping a sandbox whose time is up, for its unsaved work", "sandbox", e.name)
		d.emitSandbox(e, event.Kept, "it holds work that exists nowhere else")
	}
	e, err := d.sandboxes.ready(ctx, e.id) // the look may have given it a new container
	if err != nil {
		return nil //nolint:nilerr // it has been removed
	}
	return d.update(ctx, e, nil, func(record *store.Sandbox) {
		if record.Lifetime == lifetime {
			record.Lifetime = &api.Lifetime{TTL: lifetime.TTL, OnTimeout: lifetime.OnTimeout}
		}
	})
}
