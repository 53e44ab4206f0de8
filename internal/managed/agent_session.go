package managed

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/sbx/sbx/internal/session"
)

// SessionAgent is a session's own copy of one version of an agent.
type SessionAgent struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Version int    `json:"version"`
	AgentSettings
}

// resolveAgent takes an ID, a reference to a version, or that with overrides.
func (s *Service) resolveAgent(ctx context.Context, field string, raw json.RawMessage) (SessionAgent, error) {
	sent := struct {
		Type    string `json:"type"`
		ID      string `json:"id"`
		Version *int   `json:"version"`
		AgentOverrides
	}{}
	if json.Unmarshal(raw, &sent.ID) == nil {
		sent.Type = "agent"
	} else if err := patch(field, raw, &sent); err != nil {
		return SessionAgent{}, err
	}
	overridden := !sameJSON(sent.AgentOverrides, AgentOverrides{})
	switch {
	case sent.ID == "":
		return SessionAgent{}, invalid(field, "an agent's ID is required")
	case sent.Type != "agent_with_overrides" && (sent.Type != "agent" || overridden):
		return SessionAgent{}, invalid(field+".type", "it is agent, or agent_with_overrides to replace any of the agent's fields")
	case sent.Version != nil && *sent.Version < 1:
		return SessionAgent{}, invalid(field+".version", "it is at least 1")
	}
	record, err := s.agentAt(ctx, sent.ID, *cmp.Or(sent.Version, new(0)))
	if err == nil {
		err = record.checkLive()
	}
	a := SessionAgent{ID: record.ID, Type: "agent", Version: record.Version, AgentSettings: record.AgentSettings}
	if err != nil || !overridden {
		return a, err
	}
	return s.overrideForSession(ctx, field, a, sent.AgentOverrides)
}

// updateSessionAgent replaces the tools and servers that raw has.
func (s *Service) updateSessionAgent(ctx context.Context, a SessionAgent, raw json.RawMessage) (SessionAgent, error) {
	var sent struct {
		Tools      json.RawMessage `json:"tools"`
		MCPServers json.RawMessage `json:"mcp_servers"`
	}
	if err := patch("agent", raw, &sent); err != nil || isNull(raw) {
		return a, err
	}
	return s.overrideForSession(ctx, "agent", a, AgentOverrides{Tools: sent.Tools, MCPServers: sent.MCPServers})
}

func (s *Service) overrideForSession(ctx context.Context, field string, a SessionAgent, o AgentOverrides) (SessionAgent, error) {
	if err := s.override(field, &a.AgentSettings, o); err != nil {
		return a, err
	}
	sources, args, err := s.agentKits(ctx, a.ID, a.Version)
	if err != nil {
		return a, err
	}
	return a, s.checkRunnable(ctx, field, a.AgentSettings, sources, args)
}

// mcpHosts returns HOST:PORT of each server, for [Environment.mixin].
func (a AgentSettings) mcpHosts() (hosts []string) {
	for _, server := range a.MCPServers {
		hosts = append(hosts, server.host())
	}
	return hosts
}

// policy asks for auto, since sbx has nothing that judges a call.
func (t ToolSwitch) policy() session.Policy {
	switch {
	case t.Enabled != nil && !*t.Enabled:
		return session.Off
	case t.PermissionPolicy == nil || t.PermissionPolicy.Type == "always_allow":
		return session.Allow
	}
	return session.Ask
}

func (a AgentSettings) config() session.Config {
	c := session.Config{Model: a.Model.ID, Effort: cmp.Or(a.Model.Effort, &Choice{}).Type, System: *cmp.Or(a.System, new(""))}
	if c.Model == "default" { // the API requires a name, where the kit's agent has a choice of its own
		c.Model = ""
	}
	for _, skill := range a.Skills {
		c.Skills = append(c.Skills, skill.SkillID)
	}
	for _, tool := range a.Tools {
		policies := map[string]session.Policy{}
		for _, config := range tool.Configs {
			policies[config.Name] = config.policy()
		}
		switch tool.Type {
		case builtinToolset:
			for _, name := range session.BuiltinTools() {
				if _, configured := policies[name]; !configured {
					policies[name] = tool.DefaultConfig.policy()
				}
			}
			c.Builtin = policies
		case mcpToolset:
			server := a.MCPServers[slices.IndexFunc(a.MCPServers, func(m MCPServer) bool { return m.Name == tool.MCPServerName })]
			c.Servers = append(c.Servers, session.Server{Name: server.Name, URL: server.URL, Default: tool.DefaultConfig.policy(), Tools: policies})
		case customTool:
			c.Custom = append(c.Custom, session.CustomTool{Name: tool.Name, Description: tool.Description, Schema: tool.InputSchema,
				Policy: ToolSwitch{PermissionPolicy: tool.PermissionPolicy}.policy()})
		}
	}
	return c
}
