package daemon

import (
	"context"
	"time"

	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

// stragglerPatience is about as long as an engine may take over one request.
const stragglerPatience = 30 * time.Minute

// watchForStragglers clears up again and again after the operations that an
// earlier daemon left unfinished. An engine completes a dead client's request,
// so a container or a snapshot may appear after the first sweep.
func (d *daemon) watchForStragglers(ctx context.Context, interrupted []store.Sandbox) {
	for pause := time.Second / 2; len(interrupted) > 0 && pause < stragglerPatience; pause *= 2 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		for _, record := range interrupted {
			if err := d.clearStragglers(ctx, record); err != nil {
				d.log.Debug("cannot look for what an interrupted operation left", "sandbox", record.Config.Instance.Name, "error", err)
			}
		}
	}
}

func (d *daemon) clearStragglers(ctx context.Context, record store.Sandbox) error {
	d.sweeping.Lock()
	defer d.sweeping.Unlock()
	e, err := d.sandboxes.find(record.Config.Instance.ID)
	if err == nil {
		if !e.isSettled() || e.activity.requests.Load() > 0 {
			return nil
		}
		return sandbox.Prune(ctx, e.backend, e.snapshot().Config.Instance)
	}
	// A sandbox can be missing from the registry and still be stored.
	stored, err := d.store.Sandboxes(ctx, store.Ready)
	for _, other := range stored {
		if other.Config.Instance.ID == record.Config.Instance.ID {
			return nil
		}
	}
	if err != nil {
		return err
	}
	return sandbox.Discard(ctx, d.backends.holding(record), record.Config.Instance)
}
