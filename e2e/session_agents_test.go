package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const confirmation = `{"type": "user.tool_confirmation", "tool_use_id": %q, "result": %q}`

// collect goes on until that many calls wait, since Claude may ask about one before it has made the next.
func (c *talk) collect(count int, message string) (waiting []string) {
	c.t.Helper()
	for waiting = c.turn(message, "requires_action"); len(waiting) < count; {
		waiting = c.idle("requires_action")
	}
	return waiting
}

func TestClaudeSessionKeepsToItsToolPolicies(t *testing.T) {
	u, _, bodies, variables := claudeService(t)
	c := u.service().begin(`"tools": [
		{"type": "agent_toolset_20260401", "configs": [{"name": "bash", "permission_policy": {"type": "always_ask"}}, {"name": "edit", "enabled": false}]},
		{"type": "custom", "name": "weather", "description": "Says how it is.", "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}}}]`,
		`"sandbox": {"variables": `+variables+`}`, "")

	c.turn(calling(toolCall{"Write", map[string]any{"file_path": "/mnt/session/outputs/report.txt", "content": "done"}}), "agent.tool_use write allow", "end_turn")
	contains(t, c.call(http.StatusOK, "GET /v1/files?scope_id="+c.id, ""), "report.txt")
	if contains(t, bodies.String(), `"name":"Write"`, `"name":"mcp__custom__weather"`, "/mnt/session/outputs"); strings.Contains(bodies.String(), `"name":"Edit"`) {
		t.Error("the model was offered a tool that is off")
	}

	// Even a command that Claude holds harmless waits, and so does it across a restart.
	waiting := c.collect(2, calling(bashCall("echo first"), bashCall("touch second")))
	contains(t, c.call(http.StatusBadRequest, "POST /v1/sessions/"+c.id+"/events", `{"events": [{"type": "user.message", "content": [{"type": "text", "text": "Hurry"}]}]}`), waiting[0])
	u.killDaemon()
	c.send(confirmation, waiting[0], "allow")
	equal(t, "what still waits", fmt.Sprint(c.idle("requires_action")), fmt.Sprint(waiting[1:]))
	c.send(`{"type": "user.tool_confirmation", "tool_use_id": %q, "result": "deny", "deny_message": "Not today"}`, waiting[1])
	c.idle("agent.message Heard first Not today", "end_turn")
	equal(t, "what the denied command made", u.sh(c.sandbox, "ls"), "")

	waiting = c.turn(calling(toolCall{"mcp__custom__weather", map[string]any{"city": "Oslo"}}), "agent.custom_tool_use weather", "requires_action")
	c.send(`{"type": "user.custom_tool_result", "custom_tool_use_id": %q, "content": [{"type": "text", "text": "Sleet"}]}`, waiting[0])
	c.idle("agent.message Heard Sleet", "end_turn")

	c.turn(calling(bashCall("touch third")), "requires_action")
	c.send(`{"type": "user.interrupt"}`)
	c.idle("agent.tool_result", "end_turn")
	before := len(bodies.String())
	c.turn("And again.", "agent.message Heard")
	contains(t, bodies.String()[before:], "Oslo", "And again.")
	equal(t, "what the interrupted command made", u.sh(c.sandbox, "ls"), "")
}

func TestClaudeSessionOutlivesItsFailures(t *testing.T) {
	u, _, bodies, variables := claudeService(t)
	c := u.service().begin(`"tools": [{"type": "agent_toolset_20260401"}]`, `"sandbox": {"variables": `+variables+`}`, "")
	c.turn("FAIL", "session.error model_request_failed_error exhausted", "told to fail", "retries_exhausted")

	c.say("HANG")
	eventually(t, "the model is asked", func() bool { return strings.Contains(bodies.String(), "HANG") })
	c.send(`{"type": "user.interrupt"}`)
	c.idle("user.interrupt\nsession.usage\nsession.status_idle end_turn")

	c.say(calling(bashCall("sleep 600")))
	c.until("agent.tool_use")
	u.sh(c.sandbox, `for p in /proc/[0-9]*; do if grep -qs -e '--permission-prompt-[t]ool' $p/cmdline; then kill -9 ${p#/proc/}; fi; done`)
	c.idle("agent.tool_result The turn ended before", "session.error unknown_error exhausted the agent ended with exit code 137", "retries_exhausted")

	u.must("stop", c.sandbox)
	c.turn("Still there?", "agent.message Heard", "end_turn")
	u.must("secret", "rm", "anthropic", "--force")
	c.turn("With no key?", "sbx secret set", "retries_exhausted")
	u.must("rm", "-f", c.sandbox)
	c.say("And now?")
	_, story := c.until("session.status_terminated")
	contains(t, story, "terminal the session's sandbox has been removed")
}

// mcpServer has the tools look and leap, for the holder of a token.
func mcpServer(token string) http.HandlerFunc {
	type object = map[string]any
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Name, ProtocolVersion string }
		}
		switch {
		case r.Header.Get("Authorization") != "Bearer "+token:
			w.WriteHeader(http.StatusUnauthorized)
		case json.NewDecoder(r.Body).Decode(&request) != nil:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case request.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		default:
			answer, schema := object{"jsonrpc": "2.0", "id": request.ID}, object{"type": "object"}
			if result, known := map[string]object{
				"initialize": {"protocolVersion": request.Params.ProtocolVersion, "capabilities": object{"tools": object{}}, "serverInfo": object{"name": "cliff", "version": "1"}},
				"tools/list": {"tools": []object{{"name": "look", "inputSchema": schema}, {"name": "leap", "inputSchema": schema}}},
				"tools/call": {"content": []object{{"type": "text", "text": "did " + request.Params.Name}}},
			}[request.Method]; known {
				answer["result"] = result
			} else {
				answer["error"] = object{"code": -32601, "message": "Method not found"}
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer)
		}
	}
}

// cliff returns an agent's field and a session's for an MCP server whose token is in a vault.
func (s service) cliff(n *internet, token string) (servers, vaults string) {
	site := n.https(mcpServer(token), "mcp.example.test")
	s.must("policy", "allow", "network", "mcp.example.test:"+site.port)
	address, vault := site.url("mcp.example.test")+"/mcp", s.add("vaults", `{"display_name": "v"}`)
	s.add("vaults/"+vault+"/credentials", `{"auth": {"type": "static_bearer", "mcp_server_url": %q, "token": %q}}`, address, token)
	return fmt.Sprintf(`"mcp_servers": [{"type": "url", "name": "cliff", "url": %q}]`, address), fmt.Sprintf(`"vault_ids": [%q]`, vault)
}

func TestClaudeSessionCallsAnMCPServerWithAVaultsToken(t *testing.T) {
	u, n, bodies, variables := claudeService(t)
	api, token := u.service(), newKey()
	servers, vaults := api.cliff(n, token)
	agent := servers + `, "tools": [{"type": "mcp_toolset", "mcp_server_name": "cliff", "default_config": {"permission_policy": {"type": "always_ask"}},
		"configs": [{"name": "look", "permission_policy": {"type": "always_allow"}}]}]`
	c := api.begin(agent, `"sandbox": {"variables": `+variables+`}`, vaults)
	c.turn(calling(toolCall{"mcp__cliff__look", map[string]any{}}), "agent.mcp_tool_use cliff look allow\nagent.mcp_tool_result did look", "end_turn")
	c.send(confirmation, c.turn(calling(toolCall{"mcp__cliff__leap", map[string]any{}}), "agent.mcp_tool_use cliff leap ask")[0], "allow")
	c.idle("agent.mcp_tool_result did leap")
	if strings.Contains(bodies.String(), `"name":"Bash"`) {
		t.Error("an agent with no toolset was offered Bash")
	}
	u.noTrace(u.sandboxes()[0], token, c.call(http.StatusOK, "GET /v1/sessions/"+c.id+"/events", ""))

	api.begin(agent, `"sandbox": {"variables": `+variables+`}`, "").turn("No vault.", "session.error mcp_", "agent.message Heard")
}

func TestCodexSessionGivesStructuredEvents(t *testing.T) {
	u := newUser(t)
	needTemplate(t, "codex")
	u.must("policy", "deny", "network", "auth.openai.com,chatgpt.com")
	var bodies transcript
	n := u.internet()
	model := n.https(responsesAPI("echo hello from codex", &bodies), "api.openai.com")
	u.setSecret("openai", newKey())
	u.must("policy", "allow", "network", "api.openai.com:"+model.port)
	api := u.service()
	contains(t, api.call(http.StatusBadRequest, "POST /v1/agents", `{"name": "a", "model": "m", "kits": ["codex"],
		"tools": [{"type": "agent_toolset_20260401", "default_config": {"permission_policy": {"type": "always_ask"}}}]}`), "codex adapter cannot enforce approval")

	servers, vaults := api.cliff(n, newKey())
	c := api.begin(servers+`, "kits": ["codex"], "system": "Mind the \"marmalade\".",
		"tools": [{"type": "mcp_toolset", "mcp_server_name": "cliff", "default_config": {"permission_policy": {"type": "always_allow"}}}]`, "", vaults)
	eventually(t, "the sandbox", func() bool { return len(u.sandboxes()) == 1 })
	u.sh(c.sandbox, fmt.Sprintf(`sed -i '1i openai_base_url = "%s/v1"' ~/.codex/config.toml`, model.url("api.openai.com")))
	c.turn("Write a greeting.", "agent.tool_use bash allow\nagent.tool_result hello from codex\nagent.message The greeting is written.\nsession.usage\nsession.status_idle end_turn")
	contains(t, bodies.String(), `Mind the \"marmalade\".`, "cliff")
	equal(t, "output tokens", decode[struct{ Usage map[string]any }](t, c.call(http.StatusOK, "GET /v1/sessions/"+c.id, "")).Usage["output_tokens"], 10.0)
	before := len(bodies.String())
	c.turn("And again.", "end_turn")
	contains(t, bodies.String()[before:], "Write a greeting.", "And again.")
	equal(t, "output tokens", decode[struct{ Usage map[string]any }](t, c.call(http.StatusOK, "GET /v1/sessions/"+c.id, "")).Usage["output_tokens"], 15.0)
}
