package managed

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/sbx/sbx/internal/session"
	"github.com/sbx/sbx/kit"
)

func wantJSON(t *testing.T, got any, want string) {
	t.Helper()
	var wanted any
	check(t, json.Unmarshal([]byte(want), &wanted))
	if !sameJSON(got, wanted) {
		text, _ := json.Marshal(got)
		t.Errorf("got %s, want %s", text, want)
	}
}

func TestAgentIsResolvedAndCanBeSentBack(t *testing.T) {
	r := newRig(t)
	agent := r.must("POST /v1/agents", `{"name": "a", "model": {"id": "m", "effort": "high"}, "skills": [{"type": "custom", "skill_id": "review"}],
		"mcp_servers": [{"type": "url", "name": "docs", "url": "https://docs.example.test/mcp"}],
		"tools": [{"type": "agent_toolset_20260401", "configs": [{"name": "web_fetch", "enabled": false}, {"name": "bash", "permission_policy": {"type": "auto"}}]},
			{"type": "mcp_toolset", "mcp_server_name": "docs"}, {"type": "custom", "name": "look", "description": "d", "input_schema": {}}]}`)
	wantJSON(t, agent["model"], `{"id": "m", "effort": {"type": "high"}, "speed": "standard"}`)
	wantJSON(t, agent["kits"], `["claude"]`)
	wantJSON(t, agent["tools"].([]any)[0].(object)["configs"].([]any)[0],
		`{"name": "web_fetch", "type": "web_fetch", "enabled": false, "permission_policy": {"type": "always_allow"}, "url_sources": null}`)
	wantJSON(t, agent["tools"].([]any)[1],
		`{"type": "mcp_toolset", "mcp_server_name": "docs", "configs": [], "default_config": {"enabled": true, "permission_policy": {"type": "always_ask"}}}`)
	again := object{}
	for field := range strings.FieldsSeq("name description model system tools mcp_servers skills execution_identity multiagent metadata version kits kit_args") {
		value, found := agent[field]
		if again[field] = value; !found {
			t.Errorf("the answer has no %s", field)
		}
	}
	wantJSON(t, r.must(fmt.Sprint("POST /v1/agents/", agent["id"]), again)["version"], "1")

	resolved, err := r.resolveAgent(t.Context(), "agent", fmt.Appendf(nil, "%q", agent["id"]))
	check(t, err)
	if c := resolved.config(); c.Builtin["bash"] != session.Ask || c.Builtin["web_fetch"] != session.Off || c.Builtin["read"] != session.Allow ||
		c.Servers[0].Default != session.Ask || c.Custom[0].Policy != session.Allow || c.Effort != "high" || c.Skills[0] != "review" {
		t.Errorf("the configuration is %+v", c)
	}
	wantJSON(t, resolved.mcpHosts(), `["docs.example.test:443"]`)
}

func TestAgentRefusals(t *testing.T) {
	r := newRig(t)
	toolset := func(config string) string {
		return `"tools": [{"type": "agent_toolset_20260401", "configs": [` + config + `]}]`
	}
	server := func(name, url string) string {
		return fmt.Sprintf(`"mcp_servers": [{"type": "url", "name": %q, "url": %q}]`, name, url)
	}
	for fields, words := range map[string]string{
		`"name": ""`:                                                 "name: it is required",
		`"model": null`:                                              "model: it is required",
		`"model": "--help"`:                                          "model: ",
		`"model": {"id": "m", "speed": "fast"}`:                      "model.speed: ",
		`"model": {"id": "m", "inference_geo": "us"}`:                "model.inference_geo: ",
		`"model": {"id": "m", "effort": "some"}`:                     "model.effort: ",
		`"multiagent": {"type": "coordinator"}`:                      "multiagent: ",
		`"execution_identity": {"type": "aws_role", "role_arn": ""}`: "execution_identity: sbx assumes no",
		`"skills": [{"type": "anthropic", "skill_id": "pdf"}]`:       "skills[0].type: ",
		`"skills": [{"type": "custom", "skill_id": "none"}]`:         "skills[0].skill_id: ",
		`"tools": [null]`:                                            "tools[0].type: ",
		`"tools": [{"type": "mcp_toolset", "mcp_server_name": "x"}]`: "tools[0].mcp_server_name: ",
		`"tools": [{"type": "custom", "name": "a__b", "description": "d", "input_schema": {}}]`: "tools[0].name: ",
		`"tools": [{"type": "custom", "name": "a", "description": "d"}]`:                        "tools[0].input_schema: ",
		toolset(`{"name": "web_search", "allowed_domains": ["a.test"]}`):                        "tools[0].configs[0].allowed_domains: ",
		toolset(`{"name": "bash"}, {"name": "bash"}`):                                           "tools[0].configs[1].name: ",
		toolset(`null`): "tools[0].configs[0].name: ",
		toolset(`{"name": "bash", "enabled": false}`) + `, "kits": ["shell"]`: "tools: the text adapter",
		server("custom", "https://a.test"):                                    "mcp_servers[0].name: ",
		server("a", "https://me:pw@a.test"):                                   "mcp_servers[0].url: ",
		server("a", "https://*.test"):                                         "mcp_servers[0].url: ",
		server("a", "https://a.test/${HOME}"):                                 "mcp_servers[0].url: ",
		server("a", "https://a.test"):                                         "mcp_servers[0]: no tool uses it",
		`"kits": ["no-such-kit"]`:                                             "kits[0]: ",
		`"kits": ["claude", "shell"]`:                                         "kits: ",
		`"kit_sources": {"claude": {}}`:                                       "kit_sources: ",
		`"colour": 1`:                                                         "colour: ",
	} {
		r.refused("POST /v1/agents", `{"name": "a", "model": "m", `+fields+`}`, http.StatusBadRequest, words)
	}
	r.must("POST /v1/agents?dry_run=true", `{"name": "a", "model": "m"}`)
	wantJSON(t, r.must("GET /v1/agents", nil)["data"], "[]")
}

func TestAgentVersions(t *testing.T) {
	r := newRig(t)
	mixin := kit.Source{SpecName: "spec.yaml", Spec: []byte("schemaVersion: \"2\"\nkind: mixin\nname: extra\n")}
	id := r.must("POST /v1/agents", object{"name": "a", "model": "m", "kits": []string{"claude", "./extra"}, "kit_sources": object{"./extra": mixin}})["id"].(string)
	path := "/v1/agents/" + id
	wantJSON(t, r.must("POST "+path+"?dry_run=true", `{"system": "never"}`)["version"], "2")
	wantJSON(t, r.must("POST "+path, `{"system": "one", "version": 1}`)["version"], "2")
	r.refused("POST "+path, `{"system": "two", "version": 1}`, http.StatusConflict, "version 2")
	var updates sync.WaitGroup
	for i := range 4 {
		updates.Go(func() { r.call("POST "+path, object{"metadata": object{fmt.Sprint(i): "x"}}) })
	}
	updates.Wait()
	r.restart()
	wantJSON(t, len(r.must("GET "+path, nil)["metadata"].(object)), "4")
	wantJSON(t, len(r.must("GET "+path+"/versions", nil)["data"].([]any)), "6")
	wantJSON(t, r.must("GET "+path+"?version=1", nil)["system"], "null")
	r.refused("GET "+path+"?version=7", nil, http.StatusNotFound)
	kits, _, err := r.agentKits(t.Context(), id, 6)
	check(t, err)
	stored, err := r.kitBytes().all(t.Context(), "")
	if check(t, err); kits[1].Digest() != mixin.Digest() || len(stored) != 1 {
		t.Errorf("%d kits are stored, and the mixin is %q", len(stored), kits[1].Spec)
	}

	agent, err := r.resolveAgent(t.Context(), "agent", fmt.Appendf(nil, `{"type": "agent_with_overrides", "id": %q, "version": 2, "model": "other"}`, id))
	check(t, err)
	agent, err = r.updateSessionAgent(t.Context(), agent, []byte(`{"tools": [{"type": "agent_toolset_20260401"}]}`))
	if check(t, err); agent.Version != 2 || agent.config().Model != "other" || agent.config().System != "one" || agent.config().Builtin == nil {
		t.Errorf("the session's agent is %+v", agent)
	}
	r.must("POST "+path+"/archive", nil)
	r.refused("POST "+path, `{}`, http.StatusBadRequest, "archived")
	if _, err := r.resolveAgent(t.Context(), "agent", fmt.Appendf(nil, `{"type": "agent", "id": %q, "version": 1}`, id)); !hasStatus(err, http.StatusBadRequest) {
		t.Errorf("an archived agent gave %v", err)
	}
}
