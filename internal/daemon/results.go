package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/artifact"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/sandbox"
)

// resultPause keeps a sandbox that asks in a loop from filling the events and the disk's time.
const resultPause = 20 * time.Millisecond

// refusal is an error that a sandbox may be told. Any other could describe the host.
type refusal struct{ error }

func refusalf(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// serveResult answers sbx-publish or sbx-checkpoint, one at a time for each sandbox.
func (d *daemon) serveResult(e *entry, keep func(r *http.Request, e *entry, current *settings.Settings, expires time.Time) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case e.results <- struct{}{}:
			defer time.AfterFunc(resultPause, func() { <-e.results })
		case <-r.Context().Done():
			return
		}
		var done string
		current, err := d.settings.Current()
		if err == nil {
			done, err = keep(r, e, current, time.Now().UTC().AddDate(0, 0, current.Int(settings.ArtifactRetentionDays)))
		}
		switch {
		case err == nil:
			fmt.Fprintln(w, done)
		case errors.As(err, new(refusal)):
			http.Error(w, err.Error(), http.StatusForbidden)
		default:
			d.log.Warn("cannot keep a sandbox's result", "sandbox", e.name, "error", err)
			http.Error(w, "the host could not store it; the user finds the cause with: sbx daemon logs", http.StatusInternalServerError)
		}
	}
}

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
	d.emit(event.Event{Type: event.Artifact, Action: event.Saved, Name: added.ID, Sandbox: e.name, SandboxID: e.id})
	return fmt.Sprintf("Published %s (%s)", added.Name, units.BytesSize(float64(added.Bytes))), nil
}

// checkpoint names its snapshot SANDBOX.NAME. NAME has no dot, so no other sandbox can claim that.
func (d *daemon) checkpoint(r *http.Request, e *entry, current *settings.Settings, expires time.Time) (string, error) {
	const longest = 60
	name := r.URL.Query().Get("name")
	if snapshot.CheckName(name) != nil || strings.Contains(name, ".") || len(name) > longest {
		return "", refusalf("a checkpoint's name has up to %d letters, digits, hyphens and underscores", longest)
	}
	if !e.isReady() {
		return "", refusalf("the sandbox is still being set up")
	}
	name = e.name + "." + name
	all, _ := d.snapshots.List() // one that cannot be read is not replaced
	own := slices.DeleteFunc(all, func(info snapshot.Info) bool { return info.SandboxID != e.id || info.ExpiresAt.IsZero() })
	replaces := slices.ContainsFunc(own, func(info snapshot.Info) bool { return strings.EqualFold(info.Name, name) })
	if most := current.Int(settings.CheckpointMaxCount); !replaces && len(own) >= most {
		return "", refusalf("a sandbox may have %d checkpoints; reuse a name", most)
	}
	if !replaces && d.snapshots.CheckFree(name) != nil {
		return "", refusalf("that name is taken; choose another")
	}
	_, err := d.takeSnapshot(r.Context(), e, snapshot.Info{Name: name, ExpiresAt: expires}, replaces, settings.CheckpointMaxSizeMB, func(sandbox.Progress) {})
	if errors.Is(err, snapshot.ErrTooLarge) || len(e.plan.Passthrough()) > 0 {
		return "", refusalf("%w; %s", err, hint.Of(err))
	}
	return "Saved the checkpoint as the snapshot " + name, err
}

func (d *daemon) dropExpiredResults(now time.Time) {
	_, err := d.artifacts.List(now)
	all, unread := d.snapshots.List()
	for _, info := range all {
		if !info.ExpiresAt.IsZero() && info.ExpiresAt.Before(now) {
			err = errors.Join(err, d.snapshots.Remove(info.Name))
			d.emit(event.Event{Type: event.Snapshot, Action: event.Removed, Name: info.Name, Reason: "it expired"})
		}
	}
	if err = errors.Join(err, unread); err != nil {
		d.log.Warn("cannot clear away expired artifacts and checkpoints", "error", err)
	}
}

func (d *daemon) listArtifacts(r *http.Request) ([]artifact.Artifact, error) {
	all, err := d.artifacts.List(time.Now())
	name := r.URL.Query().Get("sandbox")
	return append([]artifact.Artifact{}, slices.DeleteFunc(all, func(a artifact.Artifact) bool {
		return name != "" && a.Sandbox != name && a.SandboxID != name
	})...), err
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
		d.emit(event.Event{Type: event.Artifact, Action: event.Removed, Name: removed.ID, Sandbox: removed.Sandbox, SandboxID: removed.SandboxID})
	}
	return struct{}{}, explainArtifact(err)
}
