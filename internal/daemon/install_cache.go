package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

// The bounds of the install cache, in each engine.
const (
	maxCachedInstalls = 8
	maxCachedBytes    = 20e9
	// maxCachedAge is how far "the latest version" of a download may lag.
	maxCachedAge = 7 * 24 * time.Hour
)

// retiredKey is that of an entry which was cleared while a sandbox lay on it.
const retiredKey = "retired"

// cachedInstall is an image with the tag KEY-VARIANT-RANDOM. No tag ever moves,
// which would leave an image nameless.
type cachedInstall struct {
	reference, imageID, key, variant string
	created                          time.Time
	bytes                            int64
	used                             bool
}

func (c cachedInstall) usable() bool {
	return c.key != retiredKey && time.Since(c.created) < maxCachedAge
}

func (c cachedInstall) item() api.DiskItem {
	return api.DiskItem{Type: api.DiskCache, Name: fmt.Sprintf("install-%.12s", c.key), Bytes: c.bytes, Active: c.used}
}

// cachedInstalls lists this home's entries, newest first.
func (d *daemon) cachedInstalls(ctx context.Context, engine *docker.Backend) (entries []cachedInstall, err error) {
	images, err := engine.Images(ctx)
	used, sizes := d.usedImages(images), map[string]int64{}
	for _, image := range images {
		sizes[image.ID] = image.Bytes
	}
	for _, image := range images {
		for _, reference := range image.Tags {
			tag, ours := strings.CutPrefix(reference, engine.CacheRepository()+":")
			if parts := strings.Split(tag, "-"); ours && len(parts) == 3 {
				entries = append(entries, cachedInstall{reference, image.ID, parts[0], parts[1], image.Created, image.Bytes - sizes[image.Below], used[image.ID]})
			}
		}
	}
	slices.SortStableFunc(entries, func(x, y cachedInstall) int { return y.created.Compare(x.created) })
	return entries, err
}

// beyondBounds takes entries newest first, and returns those that must go.
func beyondBounds(entries []cachedInstall) (surplus []cachedInstall) {
	kept, bytes := map[string]bool{}, int64(0)
	for _, entry := range entries {
		if !entry.usable() || kept[entry.key] || len(kept) == maxCachedInstalls || bytes+entry.bytes > maxCachedBytes {
			surplus = append(surplus, entry)
		} else {
			kept[entry.key], bytes = true, bytes+entry.bytes
		}
	}
	return surplus
}

// dropCached only retires an entry that a sandbox lies on. A later call removes it.
func dropCached(ctx context.Context, engine *docker.Backend, entries []cachedInstall) (err error) {
	for _, entry := range entries {
		var failure error
		if entry.used && entry.key == retiredKey {
			continue
		} else if entry.used {
			failure = engine.TagCached(ctx, entry.imageID, retiredKey+"-0-"+rand.Text()[:8], "")
		}
		if failure == nil {
			failure = engine.RemoveImage(ctx, entry.reference, false)
		}
		if !errors.Is(failure, sandbox.ErrNoImage) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (d *daemon) clearInstallCache(r *http.Request, request api.ClearCacheRequest) ([]api.DiskItem, error) {
	engine, err := asDocker(d.backends.live(r.Context(), placement.OnDocker(request.Caller.Engine)))
	if d.doesWithoutEngine(request.Caller, err) {
		return []api.DiskItem{}, nil
	} else if err != nil {
		return nil, err
	}
	return d.clearCached(r.Context(), engine, request.DryRun)
}

func (d *daemon) clearCached(ctx context.Context, engine *docker.Backend, dryRun bool) ([]api.DiskItem, error) {
	entries, err := d.cachedInstalls(ctx, engine)
	if err == nil && !dryRun {
		err = dropCached(ctx, engine, entries)
	}
	items := []api.DiskItem{}
	for _, entry := range entries {
		items = append(items, entry.item())
	}
	return items, err
}

// installCache is the [sandbox.InstallCache] of one creation.
type installCache struct {
	d      *daemon
	e      *entry
	engine *docker.Backend
}

func (d *daemon) createCached(ctx context.Context, e *entry, report func(sandbox.Progress), save func(sandbox.Config) error) error {
	engine, err := asDocker(e.backend(ctx))
	if err != nil {
		return fmt.Errorf("--cache: %w", err)
	}
	return e.box.CreateCached(ctx, installCache{d, e, engine}, report, save)
}

func (c installCache) Conditions() (any, error) {
	file, err := c.d.rules.org()
	if err != nil {
		return nil, err
	}
	stored := *c.d.rules.current.Load()
	rules := rulesFor(file, &stored, c.e)
	for i := range rules { // these differ between two sandboxes' copies of a rule
		rules[i].ID, rules[i].Sandbox = "", ""
	}
	stored.Rules = nil
	current, err := c.d.network.settings.Current()
	if err != nil {
		return nil, err
	}
	return []any{stored, rules, current.Hosts()}, nil
}

func (c installCache) Find(ctx context.Context, key string) (imageID, variant string, err error) {
	entries, err := c.d.cachedInstalls(ctx, c.engine)
	for _, entry := range entries {
		if entry.key == key && entry.usable() {
			return entry.imageID, entry.variant, nil
		}
	}
	return "", "", err
}

func (c installCache) Keep(ctx context.Context, key, variant, imageID string) error {
	if err := c.engine.TagCached(ctx, imageID, key+"-"+variant+"-"+rand.Text()[:8], c.e.id); err != nil {
		return err
	}
	entries, err := c.d.cachedInstalls(ctx, c.engine)
	if err = errors.Join(err, dropCached(ctx, c.engine, beyondBounds(entries))); err != nil {
		c.d.log.Warn("cannot trim the install cache", "error", err)
	}
	if slices.ContainsFunc(entries, func(entry cachedInstall) bool { return entry.imageID == imageID && entry.bytes > maxCachedBytes }) {
		return fmt.Errorf("it is larger than the cache's %.0f GB", maxCachedBytes/1e9)
	}
	return nil
}
