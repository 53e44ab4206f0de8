package daemon

import (
	"context"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/store"
)

const (
	expiryCheckEvery = 250 * time.Millisecond
	expiryRetry      = 30 * time.Second
	tidyEvery        = time.Hour
	expiryReason     = "its lifetime ended"
)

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

// expire does nothing more once the lifetime has changed, or the sandbox has a
// new entry, which the next check finds.
func (d *daemon) expire(ctx context.Context, e *entry, lifetime *api.Lifetime) error {
	isStillDue := func() bool { return e.snapshot().Lifetime == lifetime && !e.claimed.Load() }
	if err := d.stopFor(ctx, e, expiryReason, isStillDue); !isStillDue() || err != nil {
		return err
	}
	if lifetime.OnTimeout == api.OnTimeoutDelete {
		work, restarted := d.unfetched(ctx, e), false
		if !isStillDue() {
			return nil
		}
		// What has run since the stop may have added work that the look missed.
		if err := e.withState(ctx, func(running bool) error { restarted = running; return nil }); err != nil || restarted {
			return err
		}
		if len(work) == 0 {
			_, err := d.removeFor(ctx, e, expiryReason)
			return err
		}
		d.log.Info("keeping a sandbox whose time is up, for its unsaved work", "sandbox", e.name)
		d.emitSandbox(ctx, e, event.Kept, "it holds work that exists nowhere else")
	}
	return e.withState(ctx, func(running bool) error {
		if !isStillDue() {
			return nil
		}
		return d.update(ctx, e, nil, func(record *store.Sandbox) {
			if record.Lifetime == lifetime {
				record.Lifetime = &api.Lifetime{TTL: lifetime.TTL, OnTimeout: lifetime.OnTimeout}
			}
			if running { // that start found the old deadline
				startClock(record)
			}
		})
	})
}
