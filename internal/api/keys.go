package api

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"path"
)

// KeyedPrefix goes before the path of a key's request to the daemon, which
// repeats [KeyHeader] in its answer. A daemon from before there were keys finds
// no such route, and so cannot take the request for the owner's.
const KeyedPrefix = "/keyed"

// IsUpload is true of the requests whose body is never held in memory.
func IsUpload(r *http.Request) bool {
	switch route := r.URL.Path; r.Method {
	case http.MethodPost:
		return route == LoadTemplatePath || route == "/v1/files"
	case http.MethodPut:
		return path.Base(route) == "files" || route == UploadsPath || path.Dir(route) == SnapshotsPath
	}
	return false
}

// WriteRefusal answers a client that may be sbx's or an Anthropic SDK, with a
// body that has the fields of both.
func WriteRefusal(w http.ResponseWriter, status int, refusal *Error) {
	kind, message := "invalid_request_error", refusal.Message
	switch status {
	case http.StatusUnauthorized:
		kind = "authentication_error"
	case http.StatusForbidden:
		kind = "permission_error"
	case http.StatusNotFound:
		kind = "not_found_error"
	case http.StatusRequestEntityTooLarge:
		kind = "request_too_large"
	case http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		kind = "api_error"
	}
	if refusal.Next != "" {
		message += "; " + refusal.Next
	}
	id := "req_" + rand.Text()
	w.Header().Set("Request-Id", id)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{ // the client has left
		"code": refusal.Code, "message": refusal.Message, "hint": refusal.Next,
		"type": "error", "error": map[string]string{"type": kind, "message": message}, "request_id": id,
	})
}
