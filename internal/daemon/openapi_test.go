package daemon

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/managed"
)

func TestOpenAPIIsCurrentValidAndComplete(t *testing.T) {
	document := OpenAPI()
	if stored, _ := os.ReadFile("../../docs/openapi.json"); !bytes.Equal(stored, document) {
		t.Error("docs/openapi.json is stale; run: make docs")
	}
	var parsed struct {
		Paths map[string]map[string]struct {
			OperationID, Summary string
			Parameters           []struct{ Name, In string }
			Responses            map[string]any
		}
	}
	if err := json.Unmarshal(document, &parsed); err != nil {
		t.Fatal(err)
	}
	described, ids := map[string]bool{}, map[string]bool{}
	for path, methods := range parsed.Paths {
		for method, operation := range methods {
			unnamed := path
			for _, parameter := range operation.Parameters {
				unnamed = strings.Replace(unnamed, "{"+parameter.Name+"}", "", 1)
			}
			if ids[operation.OperationID] || operation.Summary == "" || len(operation.Responses) != 2 || strings.Contains(unnamed, "{") {
				t.Errorf("%s %s is malformed: %+v", method, path, operation)
			}
			described[strings.ToUpper(method)+" "+path], ids[operation.OperationID] = true, true
		}
	}
	for pattern := range keyRoutes() {
		if !described[pattern] {
			t.Errorf("%s is not described", pattern)
		}
	}
	for pattern := range managedQueries() {
		if !described[pattern] {
			t.Errorf("%s has parameters, and is no route", pattern)
		}
	}
	for _, route := range managed.Routes() {
		if route.Refusal == "" && !described[strings.ReplaceAll(route.Pattern, "...", "")] {
			t.Errorf("%s is not described", route.Pattern)
		}
	}
}

// The key's transport checks each answer against the document.
func TestAnswersFitTheOpenAPIDocument(t *testing.T) {
	k := serveKey(t)
	k.expect("POST /v1/policy/rules", `{"effect": "deny", "resources": ["a.test"], "methods": ["GET"]}`, http.StatusOK, "")
	k.expect("POST /v1/policy/checks", `{"target": "b.test"}`, http.StatusOK, "")
	k.expect("PUT /v1/memory/note?store=notes", `{"path": "a.md", "content": "a"}`, http.StatusOK, "")
	k.expect("PUT /v1/uploads", "archive", http.StatusOK, "")
	endless := []string{"GET /v1/policy/log/events"}
	for pattern := range keyRoutes() {
		if strings.HasPrefix(pattern, "GET ") && !slices.Contains(endless, pattern) {
			k.send(strings.NewReplacer("{", "", "}", "").Replace(pattern)+"?store=notes&path=a.md", "")
		}
	}
}
