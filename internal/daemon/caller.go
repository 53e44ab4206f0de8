package daemon

import (
	"net/http"

	"github.com/sbx/sbx/internal/api"
)

// callerOf returns the environment of the command, or of the `sbx serve`, that sent a request.
func callerOf(r *http.Request) (api.Caller, bool) {
	return api.ParseCaller(r.Header.Get(api.CallerHeader))
}
