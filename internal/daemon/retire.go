package daemon

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
)

// onlyWatches reports whether a route loses no work when the daemon ends. These
// last for as long as their clients like.
func onlyWatches(pattern string) bool {
	endings := []string{"/daemon", "/retire", "/attach", "/terminal", "/hold", "/pages", "/notices", "/output", "/events", "/audit", "/events/stream", "/{service}/log"}
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(pattern, ending) })
}

// delaysRetirement keeps a newer release from cutting a request short.
func (d *daemon) delaysRetirement(pattern string, next http.HandlerFunc) http.HandlerFunc {
	if onlyWatches(pattern) {
		return next
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if !d.working.TryRLock() {
			writeError(w, refuse(api.CodeFailed, "run the command again", "a newer sbx is replacing the daemon"))
			return
		}
		defer d.working.RUnlock()
		defer d.shrink.whenQuiet()
		next(w, r)
	}
}

// retire ends the daemon, unless that would interrupt something.
func (d *daemon) retire(r *http.Request) (struct{}, error) {
	if !d.working.TryLock() && d.lifetime.Err() == nil {
		return struct{}{}, refuse(api.CodeInUse, "try again later", "the daemon is busy")
	}
	return d.stop(r)
}
