package e2e

import (
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
)

func TestUsageIsCountedExportedBoundedAndKept(t *testing.T) {
	u, spans := newUser(t), make(chan string, 100)
	n := u.internet()
	model := n.https(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		_, _ = io.WriteString(packed, `{"model":"m-1","choices":[{"message":{"content":"private words","tool_calls":[{"function":{"name":"f"}}]}}],"usage":{"prompt_tokens":600,"completion_tokens":400}}`)
	}, "api.deepseek.com") // it has no credential, so only the budget keeps it from a tunnel
	collector := n.loopback(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		spans <- r.Header.Get("X-Key") + string(body)
	})
	u.must("settings", "set", "usage.prices", `{"m-*": {"input": 1000, "output": 2000}}`)
	u.must("settings", "set", "usage.otlpEndpoint", "http://127.0.0.1:"+collector.port)
	u.setSecret("otlp-headers", "X-Key=for-the-collector")
	u.refused([]string{"create", "shell", "--max-tokens", "0"}, "500k")
	u.create("box", "--max-tokens", "1k")
	u.must("policy", "allow", "network", "api.deepseek.com:"+model.port)
	curl := func(path, flags string) string {
		return u.sh("box", "curl -sS --compressed -w ' %{http_code}' "+flags+" "+model.url("api.deepseek.com")+path)
	}
	ask := func() string { return curl("/v1/chat/completions", "-d 'private words'") }

	contains(t, ask(), "private words", " 200")
	contains(t, ask(), "invalid_request_error", "(1000 of 1000)", "sbx budget box 2000", " 400")
	contains(t, curl("/v1/responses", "--http1.1 -H 'Connection: upgrade' -H 'Upgrade: websocket'"), " 426")
	equal(t, "requests that reached the model", len(model.seen()), 1)
	contains(t, curl("/v1/models", ""), " 200")
	u.must("daemon", "restart") // which sends the last spans
	if len(spans) == 0 {
		t.Fatal("the collector got nothing")
	}
	exported := <-spans
	contains(t, exported, "for-the-collector", "chat m-1", "gen_ai.usage.input_tokens")
	contains(t, ask(), "(1000 of 1000)")
	contains(t, u.must("budget", "box", "2k"), "1000 of its 2000")
	contains(t, ask(), " 200")
	contains(t, curl("/v1/batches", "-d x"), "cannot be counted")
	contains(t, u.must("usage"), "m-1", "2.8000 USD", "TOOL CALLS", "BUDGET")
	contains(t, u.must("audit", "box"), "has used up its token budget", "2000 tokens")

	s := u.service()
	contains(t, s.call(http.StatusOK, "GET /v1/metrics", ""), `model="m-1",type="input"} 1200`, "sbx_budget_used_tokens{")
	service{u, s.url, "wrong"}.call(http.StatusUnauthorized, "GET /v1/metrics", "")
	s.call(http.StatusForbidden, "POST /v1/sandboxes/box/budget", `{"max_tokens": 0}`) // its workspace is closed to keys
	s.call(http.StatusBadRequest, "GET /v1/usage?since=soon", "")

	u.must("rm", "--force", "box")
	u.refused([]string{"usage", "boks"}, "not found")
	var tokens, calls, seconds float64
	report := decode[api.Usage](t, u.must("usage", "box", "--json"))
	for _, row := range report.Tokens {
		tokens += float64(row.InputTokens + row.OutputTokens)
	}
	for _, day := range report.Activity {
		calls, seconds = calls+float64(day.ToolCalls), seconds+day.RunSeconds
	}
	if tokens != 2000 || calls != 2 || seconds <= 0 || len(report.Budgets) != 0 {
		t.Errorf("after the removal: %+v", report)
	}
	files, _ := filepath.Glob(filepath.Join(u.state, "usage.db*"))
	for _, file := range files {
		stored, _ := os.ReadFile(file)
		exported += string(stored)
	}
	if len(files) == 0 || strings.Contains(exported, "private words") {
		t.Errorf("a span or one of %q holds the conversation", files)
	}
}

func TestKeyCannotLiftTheOwnersBudget(t *testing.T) {
	u := newUser(t)
	u.must("create", "shell", "--name", "box", "--max-tokens", "1k")
	s := u.service()
	set := func(status, tokens int) string {
		return s.call(status, "POST /v1/sandboxes/box/budget", `{"max_tokens": %d}`, tokens)
	}
	set(http.StatusOK, 10)
	u.must("recreate", "box", "--yes")
	contains(t, set(http.StatusForbidden, 0), "the owner's budget of 1000 tokens")
	set(http.StatusForbidden, 1001)
	equal(t, "the budget after a refusal", decode[api.Usage](t, u.must("usage", "--json")).Budgets[0].MaxTokens, 10)
	set(http.StatusOK, 1000)
	u.must("budget", "box", "off")
	set(http.StatusOK, 5000)
	set(http.StatusOK, 0)
}

func TestClaudeStopsAtItsBudgetAndSaysWhy(t *testing.T) {
	u, _, bodies, variables := claudeService(t)
	args := []string{"run", "claude", "--name", "box", "--max-tokens", "15"}
	for name, value := range decode[map[string]string](t, variables) {
		args = append(args, "-e", name+"="+value)
	}
	turn := u.run(append(args, "--", "-p", calling(bashCall("echo once")))...)
	if turn.code == 0 || strings.Contains(bodies.String(), `"tool_result"`) {
		t.Fatal("claude went on past its budget: ", turn)
	}
	contains(t, turn.stdout+turn.stderr, "has used up its token budget", "sbx budget box")
	contains(t, u.must("usage", "box"), "stand-in")
}
