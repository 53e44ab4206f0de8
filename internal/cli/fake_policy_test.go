package cli

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/sbx/sbx/internal/api"
)

// routePolicyReports gives fixed answers, with the texts that a hostile sandbox might cause.
func (f *fakeDaemon) routePolicyReports() {
	record := api.LogRecord{Sandbox: "box", Target: "a.test:443", Method: "GET", Path: "/\x1b[2J", Verdict: "allowed", Status: 200, Credential: "acme", BytesReceived: 5}
	route(f, "GET /v1/policy/log/records", func(r *http.Request, _ none) any {
		return []api.LogRecord{{Target: "limit" + r.FormValue("limit"), Verdict: "blocked", Reason: "no rule"}, record}
	})
	f.mux.HandleFunc("GET /v1/policy/log/events", func(w http.ResponseWriter, _ *http.Request) {
		for _, event := range []api.LogEvent{{Record: &record}, {Gap: true}, {Error: &api.Error{Code: api.CodeFailed, Message: "disk full"}}} {
			_ = json.NewEncoder(w).Encode(event)
		}
	})
	route(f, "POST /v1/policy/checks", func(_ *http.Request, request api.CheckRequest) any {
		return api.CheckResult{Allowed: strings.Contains(request.Target, "open"), Target: request.Target, Reason: "asked with " + request.Method}
	})
	route(f, "DELETE /v1/policy", func(*http.Request, none) any {
		f.record("policy reset")
		return nil
	})
	route(f, "GET /v1/policy/approvals", func(*http.Request, none) any {
		return []api.Approval{{ID: "a1", Sandbox: "box", Title: "Send\n\x1b", Detail: "detail", Options: []string{"allow", "dismiss"}}}
	})
	route(f, "GET /v1/policy/suggestion", func(r *http.Request, _ none) any {
		if r.FormValue("sandbox") == "quiet" {
			return api.Suggestion{Sandbox: "quiet"}
		}
		return api.Suggestion{Sandbox: "box", Hosts: []api.BlockedHost{
			{Host: "a.test:443", Count: 2}, {Host: "[2001:db8::1]:22", Count: 1}, {Host: "**:443"}, {Host: "x\"\nsetup: ${{ kit.args.x }}\u2028:1"},
			{Host: "localhost:22", Withheld: "this machine\nsecurity: {privileged: true}"},
		}}
	})
}
