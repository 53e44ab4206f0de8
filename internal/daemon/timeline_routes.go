package daemon

import (
	"net/http"
	"strings"

	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/timeline"
)

// auditedRoute is a change that its address describes well enough.
type auditedRoute struct {
	kind timeline.Kind
	// The subject is the noun and the value of the query's parameter, or with neither the method and path.
	action, noun, parameter string
}

func auditedRoutes() map[string]auditedRoute {
	const box = " /v1/sandboxes/{name}"
	routes := map[string]auditedRoute{
		"PUT" + box + "/files":       {timeline.Data, "copied", "in to", "path"},
		"GET" + box + "/files":       {timeline.Data, "copied", "out from", "path"},
		"PUT" + box + "/baseline":    {timeline.Data, "synced", "bucket at", "path"},
		"POST" + box + "/keep":       {timeline.Lifecycle, "kept", "for good", ""},
		"DELETE /v1/policy":          {timeline.Policy, "reset", "all rules", ""},
		"POST /v1/proxy-passwords":   {timeline.Secret, "saved", "an upstream proxy's password", ""},
		"DELETE /v1/memory/stores":   {timeline.Data, "removed", "memory", "store"},
		"PUT /v1/memory/note":        {timeline.Data, "saved", "a note in memory", "store"},
		"POST /v1/memory/remove":     {timeline.Data, "removed", "notes in memory", "store"},
		"DELETE /v1/memory/versions": {timeline.Data, "removed", "the history of memory", "store"},
		"POST /v1/memory/revert":     {timeline.Data, "reverted", "memory", "store"},
		"POST /v1/memory/import":     {timeline.Data, "imported", "memory", "store"},
		"POST /v1/memory/accept":     {timeline.Data, "accepted", "changes to memory", ""},
		"POST /v1/memory/reject":     {timeline.Data, "rejected", "changes to memory", ""},
	}
	for _, route := range managed.Routes() {
		switch pattern := route.Pattern; {
		case strings.HasPrefix(pattern, "GET "), strings.HasSuffix(pattern, "/check"):
		case strings.Contains(pattern, " /v1/vaults"):
			routes[pattern] = auditedRoute{kind: timeline.Secret, action: "called"}
		case strings.HasSuffix(pattern, "/events"):
			routes[pattern] = auditedRoute{kind: timeline.Command, action: "called"}
		default:
			routes[pattern] = auditedRoute{kind: timeline.Data, action: "called"}
		}
	}
	return routes
}

// auditing returns what records each of those routes' successes.
func (d *daemon) auditing() func(pattern string, next http.HandlerFunc) http.HandlerFunc {
	routes := auditedRoutes()
	return func(pattern string, next http.HandlerFunc) http.HandlerFunc {
		route, isAudited := routes[pattern]
		if !isAudited {
			return next
		}
		return func(w http.ResponseWriter, r *http.Request) {
			record := timeline.Record{Kind: route.kind, Action: route.action, Subject: r.Method + " " + r.URL.Path}
			if route.noun != "" {
				record.Subject = route.noun
			}
			if route.parameter != "" {
				record.Subject += " " + r.URL.Query().Get(route.parameter)
			}
			if route.kind == timeline.Secret {
				d.timeline.Scrub()
			}
			e, _ := d.sandboxes.findScope(r.PathValue("name")) // the handler reports a missing one
			next(&onSuccess{ResponseWriter: w, do: func() { d.audited(r.Context(), e, record) }}, r)
		}
	}
}

// onSuccess acts before the client can learn of a success.
type onSuccess struct {
	http.ResponseWriter
	do       func()
	answered bool
}

func (s *onSuccess) note(status int) {
	if !s.answered && status < http.StatusMultipleChoices {
		s.do()
	}
	s.answered = true
}

func (s *onSuccess) WriteHeader(status int) {
	s.note(status)
	s.ResponseWriter.WriteHeader(status)
}

func (s *onSuccess) Write(data []byte) (int, error) {
	s.note(http.StatusOK)
	return s.ResponseWriter.Write(data)
}

// Unwrap serves [http.ResponseController].
func (s *onSuccess) Unwrap() http.ResponseWriter { return s.ResponseWriter }
