package daemon

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

func (d *daemon) diskUsage(r *http.Request, caller api.Caller) (usage api.DiskUsage, err error) {
	usual, err := d.usualTarget(r.Context(), caller)
	if err != nil {
		return usage, err
	}
	targets := []placement.Target{usual}
	for _, e := range d.sandboxes.listed() {
		if target := e.snapshot().Target; !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	measured := map[string]bool{}
	for _, target := range targets {
		if target.Name() != placement.Docker { // local sandboxes come below, and a cluster's files are on its claims
			continue
		}
		engine, err := asDocker(d.backends.live(r.Context(), target))
		if d.doesWithoutEngine(caller, err) {
			continue
		} else if err == nil && !measured[engine.Engine().ID] {
			var items []api.DiskItem
			items, err = d.measureEngine(r.Context(), engine)
			measured[engine.Engine().ID], usage.Items = true, append(usage.Items, items...)
		}
		if err != nil {
			usage.Problems = append(usage.Problems, err.Error())
		}
	}
	files, err := os.ReadDir(d.home.Folder)
	for _, file := range files {
		path := filepath.Join(d.home.Folder, file.Name())
		item := api.DiskItem{Type: api.DiskState, Name: file.Name(), Active: true}
		if path == d.home.AppsFolder() {
			continue
		} else if path == d.home.LocalFolder() {
			items, err := d.measureLocal(r.Context())
			if usage.Items = append(usage.Items, items...); err != nil {
				usage.Problems = append(usage.Problems, err.Error())
			}
			continue
		} else if path == d.home.CacheFolder() {
			item.Type = api.DiskCache
		}
		if item.Bytes = treeSize(path); item.Bytes > 0 {
			usage.Items = append(usage.Items, item)
		}
	}
	return usage, err
}

func (d *daemon) measureEngine(ctx context.Context, engine *docker.Backend) (items []api.DiskItem, err error) {
	sizes, err := engine.Usage(ctx)
	if err != nil {
		return nil, err
	}
	states, err := engine.States(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.SortedFunc(maps.Keys(sizes), func(x, y string) int { return cmp.Compare(sizes[x].Name, sizes[y].Name) }) {
		items = append(items, d.sandboxItems(id, sizes[id], states)...)
	}
	cached, err := d.cachedInstalls(ctx, engine)
	if err != nil {
		return nil, err
	}
	for _, entry := range cached {
		items = append(items, entry.item())
	}
	rows, err := d.templateRows(ctx, engine)
	return append(items, templateItems(rows, "")...), err
}

func (d *daemon) sandboxItems(id string, size docker.Usage, states map[string]sandbox.State) []api.DiskItem {
	key := id
	if e, err := d.sandboxes.find(id); err == nil {
		key = e.snapshot().Config.Instance.Key()
	}
	running := states[key] == sandbox.StateRunning
	items := []api.DiskItem{{Type: api.DiskSandbox, Name: size.Name, Bytes: size.Files, Active: running}}
	if size.Volumes > 0 {
		items = append(items, api.DiskItem{Type: api.DiskVolumes, Name: size.Name, Bytes: size.Volumes, Active: running})
	}
	return items
}

func templateItems(rows []templateRow, suffix string) (items []api.DiskItem) {
	counted := map[string]bool{}
	for _, row := range rows {
		if (row.ours || row.used) && !counted[row.ID] {
			counted[row.ID] = true
			items = append(items, api.DiskItem{Type: api.DiskTemplate, Name: row.name + suffix, Bytes: row.Size, Active: row.used})
		}
	}
	return items
}

// treeSize passes over what vanishes or cannot be read.
func treeSize(root string) (bytes int64) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}
