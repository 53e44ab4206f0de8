package managed

import (
	"fmt"
	"net/http"
)

func refusedRoutes() (routes []Route) {
	const noModel = "it runs agents, and serves no model; call your model's provider for that"
	for _, family := range []struct{ path, reason string }{
		{"/v1/sessions/{id}/threads", "a session is one agent, with no threads; use the session's own events"},
		{"/v1/environments/{id}/work", "the daemon runs every sandbox itself, and has no queue for self-hosted workers"},
		{"/v1/skills", "skills are shared from the host; add one with `sbx skills add`, and name it in an agent"},
		{"/v1/messages", noModel},
		{"/v1/models", noModel},
		{"/v1/dreams", "it runs no model of its own over memory stores; have a deployment tidy them"},
		{"/v1/tunnels", "sandboxes reach MCP servers through the host's proxy, so none needs a tunnel"},
		{"/v1/user_profiles", "it has one owner, and keeps no profiles of end users"},
		{"/v1/organizations", "it has one owner, and no organization to administer; manage keys with `sbx api-key`"},
		{"/v1/compliance", "it has one owner, and no review cases; `sbx policy log` shows what sandboxes reached"},
	} {
		routes = append(routes, refuse(family.path, family.reason), refuse(family.path+"/{rest...}", family.reason))
	}
	return routes
}

// refuse answers 404, since the SDKs would repeat a request that got a 501.
func refuse(pattern, reason string) Route {
	return Route{Pattern: pattern, Refusal: reason, Serve: func(_ *Service, w http.ResponseWriter, r *http.Request) {
		WriteError(w, &Error{Status: http.StatusNotFound, Code: "not_supported",
			Message: fmt.Sprintf("sbx does not offer %s %.200s: %s", r.Method, r.URL.EscapedPath(), reason)})
	}}
}
