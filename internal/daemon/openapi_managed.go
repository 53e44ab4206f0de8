package daemon

import (
	"reflect"
	"strings"

	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/openapi"
)

const pagingQuery = "limit page order include_archived created_at[gt] created_at[gte] created_at[lt] created_at[lte]"

// managedQueries names the parameters that routes have besides paging, with spaces between.
func managedQueries() map[string]string {
	const store = " /v1/memory_stores/{memory_store_id}"
	const notes, versions = store + "/memories", store + "/memory_versions"
	return map[string]string{
		"POST /v1/agents":              "dry_run",
		"POST /v1/agents/{id}":         "dry_run",
		"GET /v1/agents/{id}":          "version",
		"POST /v1/environments":        "dry_run",
		"POST /v1/environments/{id}":   "dry_run",
		"GET /v1/sessions":             "statuses agent_id agent_version deployment_id memory_store_id",
		"GET /v1/sessions/{id}/events": "types",
		"GET /v1/files":                "ids scope_id",
		"GET /v1/deployments":          "status agent_id",
		"GET /v1/deployment_runs":      "deployment_id trigger_type has_error",

		"GET" + notes:                             "view path_prefix depth",
		"POST" + notes:                            "view",
		"GET" + notes + "/{memory_id}":            "view",
		"POST" + notes + "/{memory_id}":           "view",
		"DELETE" + notes + "/{memory_id}":         "expected_content_sha256",
		"GET" + versions:                          "view memory_id operation session_id",
		"GET" + versions + "/{memory_version_id}": "view",
	}
}

func describeManaged(route managed.Route) openapi.Operation {
	operation := openapi.Operation{
		Pattern: route.Pattern, Summary: route.Summary, Tag: tagOf(route.Pattern), Family: "managed", Query: strings.Fields(managedQueries()[route.Pattern]),
		In: openapi.Body{Type: route.In}, Out: openapi.Body{Type: route.Out}, Error: reflect.TypeFor[managed.ErrorBody](),
	}
	switch {
	case strings.HasSuffix(route.Pattern, "/stream"):
		operation.Out.Media = "text/event-stream"
	case route.Out == nil:
		operation.Out.Media = bytesType
	case strings.HasPrefix(route.Out.Name(), "Page["):
		operation.Query = append(operation.Query, strings.Fields(pagingQuery)...)
	case route.Pattern == "POST /v1/files":
		operation.In.Media = "multipart/form-data"
	}
	return operation
}
