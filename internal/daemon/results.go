package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/settings"
)

// resultPause keeps a sandbox that asks in a loop from filling the events and the disk's time.
const resultPause = 20 * time.Millisecond

// refusal is an error that a sandbox may be told. Any other could describe the host.
type refusal struct{ error }

func refusalf(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

type resultKeeper func(r *http.Request, e *entry, current *settings.Settings, expires time.Time) (string, error)

// serveResult answers sbx-publish or sbx-checkpoint.
func (d *daemon) serveResult(e *entry, keep resultKeeper) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch done, err := d.keepResult(r, e, keep); {
		case err == nil:
			fmt.Fprintln(w, done)
		case errors.As(err, new(refusal)):
			http.Error(w, err.Error(), http.StatusForbidden)
		default:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

// keepResult keeps one at a time for each sandbox, which may be told the error.
func (d *daemon) keepResult(r *http.Request, e *entry, keep resultKeeper) (done string, err error) {
	select {
	case e.results <- struct{}{}:
		defer time.AfterFunc(resultPause, func() { <-e.results })
	case <-r.Context().Done():
		return "", r.Context().Err()
	}
	current, err := d.settings.Current()
	if err == nil {
		done, err = keep(r.WithContext(asActor(r.Context(), "sandbox")), e, current, time.Now().UTC().AddDate(0, 0, current.Int(settings.ArtifactRetentionDays)))
	}
	if err != nil && !errors.As(err, new(refusal)) {
		d.log.Warn("cannot keep a sandbox's result", "sandbox", e.name, "error", err)
		return "", errors.New("the host could not store it; the user finds the cause with: sbx daemon logs")
	}
	return done, err
}

func (d *daemon) dropExpiredResults(now time.Time) {
	_, err := d.artifacts.List(now)
	all, unread := d.snapshots.List()
	for _, info := range all {
		if info.ExpiresAt.IsZero() || info.ExpiresAt.After(now) {
			continue
		}
		if failure := d.snapshots.Remove(info.Name); failure != nil {
			err = errors.Join(err, failure)
		} else {
			d.emit(d.lifetime, event.Event{Type: event.Snapshot, Action: event.Removed, Name: info.Name, Reason: "it expired"})
		}
	}
	if err = errors.Join(err, unread); err != nil {
		d.log.Warn("cannot clear away expired artifacts and checkpoints", "error", err)
	}
}
