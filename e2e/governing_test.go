package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/api"
)

func (u *user) queued(kind string) []api.Approval {
	u.t.Helper()
	return slices.DeleteFunc(decode[[]api.Approval](u.t, u.must("policy", "approval", "ls", "--json")), func(a api.Approval) bool { return a.Kind != kind })
}

// answer waits for a question whose detail has these words.
func (u *user) answer(kind, option string, words ...string) {
	u.t.Helper()
	var waiting []api.Approval
	eventually(u.t, "a question of kind "+kind, func() bool { waiting = u.queued(kind); return len(waiting) > 0 })
	contains(u.t, u.must("policy", "approval", "inspect", waiting[0].ID), words...)
	u.must("policy", "approval", "respond", waiting[0].ID, "--option", option)
}

func TestCommandRulesMemoryQuestionsAndTheStopButton(t *testing.T) {
	u := newUser(t)
	open, cut := make(chan struct{}), make(chan struct{})
	site := u.internet().https(func(w http.ResponseWriter, r *http.Request) {
		if hello(w, r); r.URL.Path == "/endless" {
			close(open)
			<-r.Context().Done()
			close(cut)
		}
	}, "site.test")
	u.must("policy", "allow", "network", "site.test")
	u.putNote("shop", "MEMORY.md", "Old")
	u.create("box", "--memory-store", "shop:review")

	u.must("policy", "deny", "command", "touch *secret", "--sandbox", "box")
	u.must("policy", "allow", "command", "sleep", "--timeout", "1s")
	contains(t, u.must("policy", "ls", "box"), "deny command touch *secret", "allow command sleep (at most 1s)")
	contains(t, u.run("exec", "box", "sh", "-c", "touch first && touch a-secret").String(), "exit 125", "was not run", "touch *secret")
	equal(t, "what a denied script made", u.sh("box", "ls"), "")
	equal(t, "the check for the sandbox", u.run("policy", "check", "command", "touch secret", "--sandbox", "box").code, 1)
	contains(t, u.must("policy", "check", "command", "touch secret"), "Allowed")
	equal(t, "the exit code at the limit", u.run("exec", "box", "sleep", "600").code, 124)
	u.must("policy", "rm", "command", "--resource", "sleep", "-f")

	u.sh("box", "echo New > /mnt/memory/shop/MEMORY.md")
	u.answer(api.ApprovalMemory, "allow", "-Old\n+New")
	equal(t, "the accepted note", u.must("memory", "cat", "shop", "MEMORY.md"), "New")

	u.must("exec", "-d", "box", "curl", "-s", site.url("site.test")+"/endless")
	await := func(what string, happened chan struct{}) {
		select {
		case <-happened:
		case <-time.After(time.Minute):
			t.Fatal("the request was not " + what)
		}
	}
	await("made", open)
	slow, created := u.mixin("slow", "setup: {install: [{command: sleep 600}]}"), make(chan result, 1)
	go func() { created <- u.run("create", "shell", "--name", "unborn", "--kit", slow, "--yes") }()
	eventually(t, "the creation has begun", func() bool { return len(created) > 0 || strings.Contains(u.must("ls"), "unborn") })
	equal(t, "what was stopped", u.must("stop", "--all"), "Sandbox box stopped")
	contains(t, (<-created).stderr, "stop button")
	await("cut", cut)
	u.killDaemon()
	fetched := u.run("exec", "box", "curl", "-s", site.url("site.test"))
	contains(t, fetched.stdout, "stop button")
	contains(t, fetched.stderr, "sbx start box")
	contains(t, u.sh("box", "curl -s http://gateway.docker.internal:3128/"), "stop button")
	contains(t, u.run("exec", "box", "touch", "secret").stderr, "was not run")
	u.must("start", "box")
	equal(t, "the answer after a start", u.sh("box", "curl -s "+site.url("site.test")), "hello")
	contains(t, u.must("audit", "--json"), `"halted"`, `"reconnected"`, `"asked"`, "deny command touch *secret")
}

func TestClaudeSessionIsGoverned(t *testing.T) {
	u, _, _, variables := claudeService(t)
	u.must("policy", "deny", "command", "git push")
	u.must("policy", "allow", "command", "sleep", "--timeout", "1s")
	s := u.service()
	c := s.begin(`"tools": [{"type": "agent_toolset_20260401", "configs": [{"name": "write", "permission_policy": {"type": "always_ask"}}]}]`,
		`"sandbox": {"variables": `+variables+`}`, "")
	write := func(name string) toolCall {
		return toolCall{"Write", map[string]any{"file_path": "/tmp/governed-" + name, "content": "Some text"}}
	}
	c.turn(calling(bashCall("touch /tmp/governed-denied; git push"), bashCall("true; sleep 600"), write("allowed")),
		"agent.tool_use bash deny", "sbx refused this command", "timed out", "requires_action")
	u.killDaemon()
	u.answer(api.ApprovalTool, "allow", "Use write: /tmp/governed-allowed", "Some text", "DENIED AT")
	c.idle("user.tool_confirmation", "end_turn")

	u.must("settings", "set", "approval.toolTimeout", "1s")
	c.say(calling(write("late")))
	c.until("user.tool_confirmation")
	c.idle("nobody answered in time", "end_turn")
	u.must("settings", "set", "approval.toolTimeout", "off")
	equal(t, "what the calls made", u.sh(c.sandbox, "echo /tmp/governed-*"), "/tmp/governed-allowed")

	session := decode[struct {
		Agent         struct{ ID string }
		EnvironmentID string `json:"environment_id"`
	}](t, s.call(http.StatusOK, "GET /v1/sessions/"+c.id, ""))
	deployment := s.add("deployments", `{"name": "d", "agent": %q, "environment_id": %q, "schedule": {"type": "cron", "expression": "0 0 29 2 *", "timezone": "UTC"},
		"initial_events": [{"type": "user.message", "content": [{"type": "text", "text": "Go"}]}]}`, session.Agent.ID, session.EnvironmentID)
	c.turn(calling(write("halted")), "requires_action")
	halted := decode[api.Halted](t, s.call(http.StatusOK, "POST /v1/stop-all", ""))
	equal(t, "what was halted", fmt.Sprint(halted.Stopped, halted.PausedDeployments), fmt.Sprintf("[%s] [%s]", c.sandbox, deployment))
	c.idle("user.tool_confirmation\nuser.interrupt")
	equal(t, "the calls that wait", len(u.queued(api.ApprovalTool)), 0)
	c.turn("Go on.", "sbx start "+c.sandbox, "retries_exhausted")
	equal(t, "whether a message started it", strings.Contains(u.must("ls"), "running"), false)
}
