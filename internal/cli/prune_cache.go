package cli

import (
	"context"
	"errors"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
)

// pruneCache asks nothing, since no work is lost.
func pruneCache(ctx context.Context, a *app, o pruneOptions) error {
	if len(o.filters) > 0 {
		return hint.With(errors.New("--filter chooses sandboxes, and --cache removes none"), "give only one of them")
	}
	caller := describeCaller()
	entries, err := a.daemon().ClearInstallCache(ctx, api.ClearCacheRequest{Caller: caller, DryRun: o.dryRun})
	if err != nil {
		return err
	}
	if o.format.Structured() {
		return o.format.Encode(a.stdout, entries)
	}
	var freed int64
	for _, entry := range entries {
		if entry.Active {
			a.note("%s keeps its %s while a sandbox lies on it; run this again once that is removed", entry.Name, humanSize(entry.Bytes))
		} else {
			freed += entry.Bytes
		}
	}
	if o.dryRun {
		return a.result("Cached installs to clear: %d, which would free %s", len(entries), humanSize(freed))
	}
	return a.result("Cached installs cleared: %d, which freed %s", len(entries), humanSize(freed))
}
