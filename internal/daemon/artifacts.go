package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/artifact"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/settings"
)

func (d *daemon) publish(r *http.Request, e *entry, current *settings.Settings, expires time.Time) (string, error) {
	if r.ContentLength < 0 {
		return "", refusalf("the request must state its length")
	}
	added := artifact.Artifact{
		Name: r.URL.Query().Get("name"), Sandbox: e.name, SandboxID: e.id, Bytes: r.ContentLength, CreatedAt: time.Now().UTC(), ExpiresAt: expires,
	}
	limits := artifact.Limits{Count: current.Int(settings.ArtifactMaxCount), Bytes: int64(current.Int(settings.ArtifactMaxSizeMB)) << 20}
	added, err := d.artifacts.Put(added, r.Body, limits)
	if errors.Is(err, artifact.ErrRefused) {
		return "", refusal{err}
	} else if err != nil {
		return "", err
	}
	d.emit(r.Context(), event.Event{Type: event.Artifact, Action: event.Saved, Name: added.ID, Sandbox: e.name, SandboxID: e.id})
	return fmt.Sprintf("Published %s (%s)", added.Name, units.BytesSize(float64(added.Bytes))), nil
}

func (d *daemon) listArtifacts(r *http.Request) ([]artifact.Artifact, error) {
	all, err := d.artifacts.List(time.Now())
	if name := r.URL.Query().Get("sandbox"); name != "" {
		all = slices.DeleteFunc(all, func(a artifact.Artifact) bool { return a.Sandbox != name && a.SandboxID != name })
		if len(all) > 0 {
			return all, nil // another sandbox's damaged list must not lock these away
		}
	}
	return append([]artifact.Artifact{}, all...), err
}

func explainArtifact(err error) error {
	if errors.Is(err, artifact.ErrNotFound) {
		return refuse(api.CodeNotFound, "it may have been replaced; list them with: sbx artifact ls", "%v", err)
	}
	return err
}

func (d *daemon) artifactContent(w http.ResponseWriter, r *http.Request) {
	content, found, err := d.artifacts.Open(r.PathValue("sandbox"), r.PathValue("id"))
	if err != nil {
		writeError(w, explainArtifact(err))
		return
	}
	defer content.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(w, r, "", found.CreatedAt, content)
}

func (d *daemon) removeArtifact(r *http.Request) (struct{}, error) {
	removed, err := d.artifacts.Remove(r.PathValue("sandbox"), r.PathValue("id"))
	if err == nil {
		d.emit(r.Context(), event.Event{Type: event.Artifact, Action: event.Removed, Name: removed.ID, Sandbox: removed.Sandbox, SandboxID: removed.SandboxID})
	}
	return struct{}{}, explainArtifact(err)
}
