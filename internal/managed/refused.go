package managed

import (
	"fmt"
	"net/http"
)

func refusedRoutes() []Route { return nil }

// refuse answers 404, since the SDKs would repeat a request that got a 501.
func refuse(pattern, reason string) Route {
	return Route{Pattern: pattern, Refusal: reason, Serve: func(_ *Service, w http.ResponseWriter, r *http.Request) {
		WriteError(w, &Error{Status: http.StatusNotFound, Code: "not_supported",
			Message: fmt.Sprintf("sbx does not offer %s %.200s: %s", r.Method, r.URL.EscapedPath(), reason)})
	}}
}
