package daemon

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

// probeTimeout leaves a guest time to find a daemon that has only just started.
const probeTimeout = 5 * time.Second

func (d *daemon) health(r *http.Request, request api.HealthRequest) (health api.Health, err error) {
	var checking sync.WaitGroup
	checking.Go(func() { health.Sandboxes = d.probeSandboxes(r.Context()) })
	checking.Go(func() { health.Secrets = d.probeSecrets() })
	checking.Go(func() { err = d.findLeftovers(r.Context(), request.Caller, &health) })
	checking.Wait()
	return health, err
}

func (d *daemon) probeSandboxes(ctx context.Context) []api.SandboxHealth {
	entries := d.sandboxes.listed()
	found := make([]api.SandboxHealth, len(entries))
	var probing sync.WaitGroup
	for i, summary := range survey(ctx, entries) {
		if found[i].Sandbox = summary; summary.Status != string(sandbox.StateRunning) {
			continue
		}
		probing.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			var err error
			if found[i].Uncaptured, err = entries[i].box.Probe(ctx); err != nil {
				found[i].GuestError = explain(err)
			}
		})
	}
	probing.Wait()
	return found
}

// probeSecrets opens the store anew, since the daemon's own remembers what it has read.
func (d *daemon) probeSecrets() (health api.SecretHealth) {
	secrets := secret.Open(secret.Options{Folder: d.home.SecretsFolder(), HomeID: d.id})
	defer secrets.Close()
	failed := func(err error) bool {
		if err != nil && !errors.Is(err, secret.ErrNotFound) {
			health.Errors = append(health.Errors, explain(err))
		}
		return err != nil
	}
	_, err := d.bindings.Allows("any", "example.com")
	failed(err)
	entries, err := secrets.List()
	if failed(err) {
		return health
	}
	health.Store, err = secrets.Kind()
	failed(err)
	for _, entry := range entries {
		if entry.Source != "" {
			health.Fetched++
		} else if _, err := secrets.Get(entry.Key); !failed(err) {
			health.Read++
		}
	}
	return health
}

func (d *daemon) findLeftovers(ctx context.Context, caller *api.Caller, health *api.Health) error {
	before, err := d.allRecords(ctx)
	if err != nil {
		return err
	}
	targets := map[placement.Target]bool{}
	if caller != nil {
		usual, err := d.usualTarget(ctx, *caller)
		var backend sandbox.Backend
		if err == nil {
			backend, err = d.backends.live(ctx, usual)
		}
		if err == nil {
			health.BackendNote, err = probeLocal(ctx, backend)
		}
		if err != nil {
			health.BackendError = explain(err)
		} else {
			targets[usual], health.Address = true, backend.Engine().Address
		}
	}
	for _, record := range before {
		targets[record.Target] = true
	}
	held := map[string]api.Leftover{}
	for target := range targets {
		names, err := d.heldBy(ctx, target)
		if err != nil {
			health.EngineErrors = append(health.EngineErrors, explain(err))
		}
		for id, name := range names {
			held[id] = api.Leftover{ID: id, Name: name, Engine: target.String(), Backend: target.Name()}
		}
	}
	// A lost database takes the home's ID with it, and then only these folders tell.
	folders, _ := os.ReadDir(d.home.SandboxFolder("")) // there is none before the first sandbox
	for _, folder := range folders {
		if leftover := held[folder.Name()]; folder.IsDir() {
			leftover.ID, leftover.Folder = folder.Name(), d.home.SandboxFolder(folder.Name())
			held[leftover.ID] = leftover
		}
	}
	// Reading the records on both sides spares what was made or removed meanwhile.
	after, err := d.allRecords(ctx)
	if err != nil {
		return err
	}
	for _, record := range slices.Concat(before, after) {
		delete(held, record.Config.Instance.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(held)) {
		health.Leftovers = append(health.Leftovers, held[id])
	}
	for _, record := range after {
		instance := record.Config.Instance
		if _, err := d.sandboxes.find(instance.ID); err != nil && record.Phase == store.Removing {
			health.Unfinished = append(health.Unfinished, instance.Name)
		}
	}
	return nil
}

func (d *daemon) allRecords(ctx context.Context) (all []store.Sandbox, err error) {
	for _, phase := range []store.Phase{store.Creating, store.Ready, store.Removing} {
		records, err := d.store.Sandboxes(ctx, phase)
		if err != nil {
			return nil, err
		}
		all = append(all, records...)
	}
	return all, nil
}

func (d *daemon) heldBy(ctx context.Context, target placement.Target) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*listTimeout)
	defer cancel()
	backend, err := d.backends.live(ctx, target)
	if holder, ok := backend.(placement.Holder); ok {
		return holder.Holdings(ctx)
	}
	return nil, err
}
