package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

func (d *daemon) housekeepingRoutes() routeTable {
	return routeTable{
		"GET /v1/stopped-sandboxes":           answer(d.listStopped),
		"DELETE /v1/stopped-sandboxes/{name}": answer(d.removeStopped),
		"GET /v1/sandboxes/{name}/output":     answerFeed(d.feedOutput),
		"GET /v1/events":                      answerFeed(d.feedEvents),
		"POST /v1/reset":                      answerBody(d.reset),
		"POST /v1/disk-usage":                 answerBody(d.diskUsage),
		"POST /v1/install-cache/clear":        answerBody(d.clearInstallCache),
		"POST /v1/daemon/log-levels":          answerBody(d.setLogLevels),
		"POST /v1/templates/list":             answerBody(d.listTemplates),
		"POST /v1/templates/save":             answerBody(d.saveTemplate),
		"POST /v1/templates/remove":           answerBody(d.removeTemplate),
		"POST /v1/templates/export":           d.exportTemplate,
		"POST " + api.LoadTemplatePath:        answer(d.loadTemplate),
	}
}

// asDocker is for what only a Docker engine can do.
func asDocker(backend sandbox.Backend, err error) (*docker.Backend, error) {
	engine, ok := backend.(*docker.Backend)
	if err == nil && !ok {
		err = refuse(api.CodeInvalid, "use --backend docker, or `sbx snapshot`, which works on every back end", "only Docker's back end can do this")
	}
	return engine, err
}

// listStopped fails if an engine does not answer: a shorter list would pass for the whole.
func (d *daemon) listStopped(r *http.Request) ([]api.StoppedSandbox, error) {
	stopped, entries := []api.StoppedSandbox{}, d.sandboxes.listed()
	for i, box := range survey(r.Context(), entries) {
		if box.Status == "unknown" {
			return nil, refuse(api.CodeFailed, "start its engine, or give it up: sbx rm -f "+box.Name, "cannot tell whether sandbox '%s' is stopped: %s", box.Name, box.Problem)
		} else if box.Status != string(sandbox.StateStopped) {
			continue
		}
		at, err := d.stoppedAt(r.Context(), entries[i])
		if errors.Is(err, sandbox.ErrNoInstance) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("sandbox %s: %w", box.Name, err)
		}
		stopped = append(stopped, api.StoppedSandbox{Name: box.Name, ID: box.ID, Agent: box.Agent, StoppedAt: at.UTC(), Workspaces: box.Workspaces})
	}
	return stopped, nil
}

// stoppedAt keeps the engine's first answer, since a look into a stopped
// sandbox's clone runs the container, and must not make it seem newly used.
func (d *daemon) stoppedAt(ctx context.Context, e *entry) (time.Time, error) {
	record := e.snapshot()
	if !record.StoppedAt.IsZero() {
		return record.StoppedAt, nil
	}
	backend, err := e.backend(ctx)
	historian, knows := backend.(placement.Historian)
	if !knows {
		return record.LastUsedAt, err
	}
	at, err := historian.StoppedAt(ctx, record.Config.Instance.Key())
	if err != nil {
		return at, err
	}
	return at, d.update(ctx, e, nil, func(record *store.Sandbox) { record.StoppedAt = at })
}

func (d *daemon) noteRestart(ctx context.Context, e *entry) {
	d.emitSandbox(ctx, e, event.Started, "")
	d.exchangeNotes(d.lifetime, e)
	if record := e.snapshot(); record.StoppedAt.IsZero() && record.Lifetime == nil {
		return
	}
	err := d.update(d.lifetime, e, nil, func(record *store.Sandbox) {
		record.StoppedAt = time.Time{}
		startClock(record)
	})
	if err != nil {
		d.log.Warn("cannot record a sandbox's start", "sandbox", e.name, "error", err)
	}
}

// removeStopped looks again, since the user may have taken long over the question.
func (d *daemon) removeStopped(r *http.Request) (api.Sandbox, error) {
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		return api.Sandbox{}, err
	}
	if survey(r.Context(), []*entry{e})[0].Status != string(sandbox.StateStopped) || e.activity.requests.Load() > 0 {
		return api.Sandbox{}, refuse(api.CodeInUse, "see how it stands with: sbx ls", "sandbox '%s' is no longer stopped", e.name)
	}
	r.URL.RawQuery = url.Values{"fetched": {r.URL.Query().Get("fetched")}}.Encode()
	return d.removeSandbox(r)
}
