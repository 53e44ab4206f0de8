package daemon

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
)

const consoleActor = "console"

func (d *daemon) consoleRoutes() routeTable {
	return routeTable{"GET /v1/secret-names": answer(d.secretNames), "GET /v1/sandboxes/{name}/terminal": d.terminal}
}

// consoleIsOwner is true of the open routes on which `sbx console` has no key's
// limits, so that it can govern the owner's own sandboxes. None of them gives a
// sandbox a path of the host or a privilege.
func consoleIsOwner(pattern string) bool {
	const box = " /v1/sandboxes/{name}"
	return strings.HasPrefix(pattern, "GET ") || slices.Contains([]string{
		"POST" + box + "/start", "POST" + box + "/stop", "DELETE" + box, "PUT" + box + "/files", "POST" + box + "/snapshots",
		"DELETE /v1/snapshots/{snapshot}", "DELETE /v1/artifacts/{sandbox}/{id}", "POST /v1/memory/accept", "POST /v1/memory/reject",
		"POST /v1/policy/rules", "POST /v1/policy/approval", "POST /v1/stop-all", "POST /v1/audit/verify",
	}, pattern)
}

func (d *daemon) secretNames(*http.Request) ([]api.SecretName, error) {
	entries, err := d.secrets.List()
	names := []api.SecretName{}
	for _, stored := range entries {
		if scope, missing := d.sandboxes.findScope(stored.Scope); missing == nil { // a vault lists its own
			names = append(names, api.SecretName{Name: stored.Name(), Kind: cmp.Or(string(stored.Kind), "api-key"), Sandbox: scope.scopeName(), UpdatedAt: stored.UpdatedAt})
		}
	}
	return names, err
}
