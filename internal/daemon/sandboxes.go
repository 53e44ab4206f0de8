package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/portspec"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

// listTimeout keeps one dead engine from holding up the list of all sandboxes.
const listTimeout = 5 * time.Second

func (d *daemon) sandboxRoutes() routeTable {
	return routeTable{
		"POST /v1/reviews":                                answerBody(d.review),
		"POST /v1/sandboxes":                              answerEvents(d.createSandbox),
		"GET /v1/sandboxes":                               answer(d.listSandboxes),
		"GET /v1/sandboxes/{name}":                        answer(d.sandboxDetail),
		"DELETE /v1/sandboxes/{name}":                     answer(d.removeSandbox),
		"POST /v1/sandboxes/{name}/settle":                answer(d.settle),
		"POST /v1/sandboxes/{name}/consent":               answerBody(d.consentLater),
		"POST /v1/sandboxes/{name}/reviews":               answerBody(d.reviewChange),
		"POST /v1/sandboxes/{name}/changes":               answerEvents(d.change),
		"POST /v1/sandboxes/{name}/start":                 answerEvents(d.startSandbox),
		"POST /v1/sandboxes/{name}/stop":                  answer(d.stopSandbox),
		"POST /v1/sandboxes/{name}/pages":                 answer(d.nextPage),
		"POST /v1/sandboxes/{name}/host-run-changes":      answer(d.hostRunChanges),
		"POST /v1/sandboxes/{name}/hold":                  answer(d.hold),
		"POST /v1/sandboxes/{name}/keep":                  answer(d.keepSandbox),
		"POST /v1/sandboxes/{name}/notices":               answer(d.notices),
		"POST /v1/sandboxes/{name}/exec":                  answerBody(d.execute),
		"POST /v1/sandboxes/{name}/processes":             answerBody(d.startProcess),
		"POST /v1/sandboxes/{name}/processes/{id}/attach": d.attach,
	}
}

func summarise(e *entry, status string) api.Sandbox {
	record := e.snapshot()
	summary := api.Sandbox{
		Name: e.name, ID: e.id, Agent: e.plan.Agent, Backend: record.Target.Name(), Status: status, Workspaces: []string{}, Detached: record.Detached,
		CreatedAt: record.CreatedAt.UTC().Truncate(time.Second), LastUsedAt: record.LastUsedAt.UTC().Truncate(time.Second),
		Ephemeral: record.Ephemeral, Lifetime: record.Lifetime, Buckets: record.Buckets, Memory: record.Memory, Remember: record.Remember,
	}
	for _, mount := range record.Config.Instance.Mounts {
		if mount.ReadOnly && mount.CloneAt == "" {
			mount.Source += ":ro"
		}
		summary.Workspaces = append(summary.Workspaces, mount.Source)
	}
	if status == string(sandbox.StateRunning) {
		ports, err := e.box.Publish()
		if err != nil {
			summary.Problem = err.Error()
		}
		summary.Ports = describePorts(ports)
	}
	summary.Sent = slices.ContainsFunc(record.Config.Instance.Mounts, func(m sandbox.Mount) bool { return m.Sent })
	summary.Clone = sandbox.ClonePath(record.Config.Instance.Mounts) != ""
	return summary
}

// survey summarises sandboxes, asking each engine once.
func survey(ctx context.Context, entries []*entry) []api.Sandbox {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, errors.New("the engine does not answer"))
	defer cancel()
	type engine struct {
		target placement.Target
		id     string
	}
	states := map[engine]func() (standing, error){}
	summaries := make([]api.Sandbox, len(entries))
	var asking sync.WaitGroup
	for i, e := range entries {
		record := e.snapshot()
		if record.Phase != store.Ready {
			summaries[i] = summarise(e, string(record.Phase))
			continue
		}
		key := engine{record.Target, record.EngineID}
		if states[key] == nil {
			states[key] = sync.OnceValues(func() (standing, error) { return standingOf(ctx, e) })
		}
		ask := states[key]
		asking.Go(func() {
			known, err := ask()
			state, cause := known.states[record.Config.Instance.Key()], known.causes[record.Config.Instance.Key()]
			summaries[i] = summarise(e, string(state))
			if err != nil {
				summaries[i].Status, summaries[i].Problem = "unknown", err.Error()
			} else if state == "" {
				summaries[i].Status, summaries[i].Problem = "missing", "its container was removed outside sbx; run: sbx recreate "+e.name
			} else if cause != "" {
				summaries[i].Problem = "it stopped because " + cause
			}
		})
	}
	asking.Wait()
	return summaries
}

// standing is what a back end says of its instances, by key.
type standing struct {
	states map[string]sandbox.State
	causes map[string]string
}

func standingOf(ctx context.Context, e *entry) (known standing, err error) {
	backend, err := e.backend(ctx)
	if err == nil {
		known.states, err = backend.States(ctx)
	}
	if witness, ok := backend.(placement.Witness); ok && err == nil {
		known.causes, err = witness.Causes(ctx)
	}
	return known, err
}

func engineStates(ctx context.Context, e *entry) (map[string]sandbox.State, error) {
	backend, err := e.backend(ctx)
	if err != nil {
		return nil, err
	}
	return backend.States(ctx)
}

func (d *daemon) listSandboxes(r *http.Request) ([]api.Sandbox, error) {
	return survey(r.Context(), d.sandboxes.listed()), nil
}

func (d *daemon) sandboxDetail(r *http.Request) (detail api.SandboxDetail, err error) {
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		return detail, err
	}
	record := e.snapshot()
	detail = api.SandboxDetail{
		Sandbox: survey(r.Context(), []*entry{e})[0], Plan: e.plan, Digest: e.plan.Digest(), Mounts: record.Config.Instance.Mounts,
		Template: record.Template, CPUs: record.CPUs, MemoryBytes: record.MemoryBytes, Sessions: int(e.sessions.Load()),
	}
	detail.Shield = record.Config.Shield
	detail.Published, detail.StartedAt = portspec.FormatAll(record.Config.Ports.Published), e.box.StartedAt()
	detail.ImageID, detail.Limits = record.Config.Instance.Image, record.Config.Instance.Resources
	detail.MCPServers = d.mcpNames(e)
	detail.Services, detail.Docker = describeServices(record.Config.Instance), record.Config.Instance.Docker != nil
	detail.Skills = record.Config.Instance.Skills.Mode
	detail.Runtime, detail.GPU = record.Config.Instance.Runtime, record.GPU
	detail.ImageDigests, detail.Workdir, detail.RunAs = record.ImageDigests, record.Config.Workspace(), record.Config.Accounts.RunAs
	if detail.QuotaBytes = record.Config.QuotaBytes; detail.QuotaBytes > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), listTimeout)
		defer cancel()
		if used, err := e.box.Measure(ctx, detail.Workdir); err == nil {
			detail.UsedBytes = &used.Bytes
		}
	}
	if detail.Credentials, err = d.credentialStatus(e.plan, e.id, nil); err != nil {
		return detail, err
	}
	detail.Kits, err = d.store.Kits(r.Context(), e.id)
	return detail, err
}

func (d *daemon) settle(r *http.Request) (api.Settled, error) {
	name := r.PathValue("name")
	d.sweeping.Lock()
	d.sweeping.Unlock() //nolint:staticcheck // only waits for the sweep
	if _, err := d.sandboxes.ready(r.Context(), name); err != nil && !api.HasCode(err, api.CodeNotFound) {
		return api.Settled{}, err
	}
	if step, found := d.interrupted.LoadAndDelete(name); found {
		return api.Settled{Interrupted: step.(*api.Error)}, nil
	}
	return api.Settled{}, nil
}

func (d *daemon) startSandbox(r *http.Request, request api.StartRequest, report func(sandbox.Progress)) (api.Sandbox, error) {
	e, _, err := d.prepareUse(r, request.Env, request.Strict, report)
	if err != nil {
		return api.Sandbox{}, err
	}
	if !request.KeepCut {
		if err := d.liftHalt(r.Context(), e); err != nil {
			return api.Sandbox{}, err
		}
	}
	d.shells.note(e.id, callerVariables(r), true)
	if err := e.box.Start(r.Context()); err != nil {
		return api.Sandbox{}, fmt.Errorf("start sandbox %s: %w", e.name, err)
	}
	d.repairRemote(r.Context(), e, report)
	if request.Detached && !e.snapshot().Detached {
		err = d.update(r.Context(), e, nil, func(record *store.Sandbox) { record.Detached = true })
	}
	return summarise(e, string(sandbox.StateRunning)), err
}

func (d *daemon) stopSandbox(r *http.Request) (api.Sandbox, error) {
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		return api.Sandbox{}, err
	}
	if err := d.stopOnRequest(r.Context(), e); err != nil {
		return api.Sandbox{}, fmt.Errorf("stop sandbox %s: %w", e.name, err)
	}
	d.log.Info("sandbox stopped", "sandbox", e.name, "id", e.id)
	return summarise(e, string(sandbox.StateStopped)), nil
}

func (d *daemon) removeSandbox(r *http.Request) (api.Sandbox, error) {
	e, err := d.sandboxes.find(r.PathValue("name"))
	if err != nil {
		return api.Sandbox{}, err
	}
	if r.URL.Query().Get("force") != "true" {
		if err := checkRemovable(r.Context(), e); err != nil {
			return api.Sandbox{}, err
		}
		if err := d.checkFetched(r, e); err != nil {
			return api.Sandbox{}, err
		}
	}
	return d.remove(r.Context(), e)
}

// remove asks no questions.
func (d *daemon) remove(ctx context.Context, e *entry) (api.Sandbox, error) {
	return d.removeFor(ctx, e, "")
}

// removeFor takes the reason for a removal that no command asked for.
func (d *daemon) removeFor(ctx context.Context, e *entry, reason string) (_ api.Sandbox, err error) {
	e.cancelCreation(sandbox.ErrRemoved)
	summary := summarise(e, "removed")
	if e, err = d.sandboxes.ready(ctx, e.id); api.HasCode(err, api.CodeNotFound) {
		return summary, nil // its creation has undone itself
	} else if err != nil {
		return api.Sandbox{}, err
	}
	if e.claimed.Swap(true) {
		return api.Sandbox{}, errClaimed(e.name)
	}
	d.collectNotes(ctx, e)
	if err := d.discard(ctx, e); err != nil {
		if e.snapshot().Phase != store.Removing {
			e.claimed.Store(false)
			return api.Sandbox{}, err
		}
		summary.Status = string(store.Removing)
		summary.Problem = fmt.Sprintf("its name is free, and the rest will be removed when that becomes possible: %v", err)
	}
	d.shells.bySandbox.Delete(e.id)
	d.browsers.Delete(e.id)
	d.emitSandbox(ctx, e, event.Removed, reason)
	d.log.Info("sandbox removed", "sandbox", e.name, "id", e.id, "problem", summary.Problem)
	return summary, nil
}

func checkRemovable(ctx context.Context, e *entry) error {
	anyway := "remove it anyway with: sbx rm -f " + e.name
	switch {
	case e.snapshot().Phase == store.Creating:
		return refuse(api.CodeInUse, anyway, "sandbox '%s' is still being created", e.name)
	case e.sessions.Load() > 0:
		return refuse(api.CodeInUse, anyway, "sandbox '%s' is in use", e.name)
	}
	_, err := engineStates(ctx, e)
	return hint.With(err, "start the engine, or %s", anyway)
}
