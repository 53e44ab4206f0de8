package managed

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/sbx/sbx/internal/hint"
)

// Error is a refusal, in the terms that the SDKs know.
type Error struct {
	Status  int
	Message string
	// Code, if any, tells a refusal from others of its status.
	Code string
}

func (e *Error) Error() string { return e.Message }

// invalid names the field, as a path such as tools[0].name.
func invalid(field, format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Message: field + ": " + fmt.Sprintf(format, args...)}
}

// invalidBecause is invalid for an error that may have a next step.
func invalidBecause(field string, err error) error {
	if hasStatus(err, http.StatusForbidden) {
		return &Error{Status: http.StatusForbidden, Message: field + ": " + err.Error()}
	}
	return invalid(field, "%s", withHint(err))
}

func notFound(kind, id string) error {
	return &Error{Status: http.StatusNotFound, Message: fmt.Sprintf("there is no %s %.100q", kind, id)}
}

func conflict(format string, args ...any) error {
	return &Error{Status: http.StatusConflict, Message: fmt.Sprintf(format, args...)}
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Status == status
}

func withHint(err error) string {
	if next := hint.Of(err); next != "" {
		return err.Error() + "; " + next
	}
	return err.Error()
}

// ErrorBody is the body of every failed request.
type ErrorBody struct {
	Type  string `json:"type"`
	Error struct {
		Type    string            `json:"type"`
		Message string            `json:"message"`
		Details map[string]string `json:"details,omitempty"`
	} `json:"error"`
	RequestID string `json:"request_id"`
}

// WriteError answers with any error. One that is no [Error] is the server's own failure.
func WriteError(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		refusal = &Error{Status: http.StatusInternalServerError, Message: withHint(err)}
	}
	body := ErrorBody{Type: "error", RequestID: "req_" + rand.Text()}
	body.Error.Message, body.Error.Type = refusal.Message, "invalid_request_error"
	if known, found := map[int]string{
		http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error",
		http.StatusRequestEntityTooLarge: "request_too_large", http.StatusTooManyRequests: "rate_limit_error",
	}[refusal.Status]; found {
		body.Error.Type = known
	} else if refusal.Status >= http.StatusInternalServerError {
		body.Error.Type = "api_error"
	}
	if refusal.Code != "" {
		body.Error.Details = map[string]string{"error_code": refusal.Code}
	}
	if refusal.Status == http.StatusConflict || refusal.Status == http.StatusInternalServerError { // which the SDKs would repeat
		w.Header().Set("X-Should-Retry", "false")
	}
	w.Header().Set("Request-Id", body.RequestID)
	writeJSON(w, refusal.Status, body)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client has left
}
