package daemon

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
	"github.com/sbx/sbx/sandbox/local"
)

func (b *backends) connectLocal(target placement.Target) (sandbox.Backend, error) {
	options := local.Options{Folder: b.home.LocalFolder(), Guest: b.guest}
	if engine, err := docker.Dial(target.Endpoint); err == nil { // there may be none
		options.Engine = engine
	}
	return local.Connect(options)
}

// puller returns the request's back end. The local one pulls by itself, so it
// gets the caller's proxy and certificates.
func (d *daemon) puller(c checkedRequest) sandbox.Backend {
	if backend, isLocal := c.backend.(*local.Backend); isLocal {
		return backend.Through(upstream.Transport(c.settings, c.shell, d.secrets.Get))
	}
	return c.backend
}

// localFiles is the local back end without an engine.
func (d *daemon) localFiles(ctx context.Context) (*local.Backend, error) {
	backend, err := d.backends.live(ctx, placement.Target{Backend: placement.Local})
	if err != nil {
		return nil, err
	}
	return backend.(*local.Backend), nil
}

// doesWithoutEngine reports whether failure says only that no engine is
// installed, on a machine whose sandboxes go elsewhere.
func (d *daemon) doesWithoutEngine(caller api.Caller, failure error) bool {
	if !errors.Is(failure, fs.ErrNotExist) {
		return false
	}
	if slices.ContainsFunc(d.sandboxes.listed(), func(e *entry) bool { return e.snapshot().Target.Name() == placement.Docker }) {
		return false
	}
	current, err := d.settingsOf(caller)
	return d.hasLocalFiles() || err == nil && current.String(settings.Backend) != placement.Docker
}

func (d *daemon) hasLocalFiles() bool {
	_, err := os.Lstat(d.home.LocalFolder())
	return !errors.Is(err, fs.ErrNotExist)
}

// probeLocal finds what only a real attempt shows, and says how IDs are mapped.
func probeLocal(ctx context.Context, backend sandbox.Backend) (note string, err error) {
	host, isLocal := backend.(*local.Backend)
	if !isLocal {
		return "", nil
	}
	return host.Lacks()[sandbox.AbilityAccounts], host.Probe(ctx)
}

// localRows calls every image ours: each is a copy that sbx made.
func (d *daemon) localRows(ctx context.Context) (backend *local.Backend, rows []templateRow, err error) {
	if backend, err = d.localFiles(ctx); err != nil {
		return nil, nil, err
	}
	images, err := backend.Images(ctx)
	for _, image := range images {
		stored := docker.StoredImage{ID: image.ID, Tags: image.Tags, Digests: image.Digests, Created: image.Unpacked, Bytes: image.Bytes}
		for _, name := range namesOf(stored) {
			row := describeImage(stored, name)
			row.ours, row.used = true, image.Used
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(x, y templateRow) int { return cmp.Compare(x.name, y.name) })
	return backend, rows, err
}

func (d *daemon) measureLocal(ctx context.Context) (items []api.DiskItem, err error) {
	backend, rows, err := d.localRows(ctx)
	if err != nil {
		return nil, err
	}
	sizes, unmeasured := backend.Usage(ctx)
	states, err := backend.States(ctx)
	for _, id := range slices.SortedFunc(maps.Keys(sizes), func(x, y string) int { return cmp.Compare(sizes[x].Name, sizes[y].Name) }) {
		items = append(items, d.sandboxItems(id, docker.Usage(sizes[id]), states)...)
	}
	return append(items, templateItems(rows, " (local)")...), errors.Join(unmeasured, err)
}

// clearLocal deletes the local back end's folder, and counts the templates that were in it.
func (d *daemon) clearLocal(ctx context.Context) (int, error) {
	if !d.hasLocalFiles() {
		return 0, nil
	}
	backend, rows, err := d.localRows(ctx)
	if err == nil {
		err = backend.Clear(ctx)
	}
	if err != nil {
		return 0, err
	}
	return len(rows), os.RemoveAll(d.home.LocalFolder())
}
