package managed

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/session"
	"github.com/sbx/sbx/policy"
)

const (
	builtinToolset, mcpToolset, customTool = "agent_toolset_20260401", "mcp_toolset", "custom"

	maxTools, maxServers, maxToolText = 256, 20, 64 << 10
)

var (
	// A name becomes part of mcp__SERVER__TOOL, in arguments and as a bare key in TOML.
	isToolName = matcher(128, `^[A-Za-z0-9][A-Za-z0-9-]*(_[A-Za-z0-9-]+)*$`)
	// An agent would expand ${NAME} in a URL, and quotes would end it.
	isPlainURL = matcher(2048, `^[A-Za-z0-9._~:/?@!&()*+,;=%\[\]-]+$`)
)

// AgentTool is the built-in toolset, an MCP server's toolset or a custom tool.
type AgentTool struct {
	Type          string       `json:"type"`
	MCPServerName string       `json:"mcp_server_name,omitempty"`
	DefaultConfig *ToolSwitch  `json:"default_config,omitempty"`
	Configs       []ToolConfig `json:"configs,omitzero"`

	Name             string          `json:"name,omitempty"`
	Description      string          `json:"description,omitempty"`
	InputSchema      json.RawMessage `json:"input_schema,omitempty"`
	PermissionPolicy *Choice         `json:"permission_policy,omitempty"`
}

// ToolSwitch has both its fields in an answer.
type ToolSwitch struct {
	Enabled          *bool   `json:"enabled"`
	PermissionPolicy *Choice `json:"permission_policy"`
}

// ToolConfig is one tool's exception from its toolset's default.
type ToolConfig struct {
	Name string `json:"name"`
	Type string `json:"type,omitempty"`
	ToolSwitch
	// URLSources is null for web_fetch, and absent for the others.
	URLSources json.RawMessage `json:"url_sources,omitempty"`
}

// MCPServer is reached from the sandbox, through the proxy.
type MCPServer struct {
	Type string `json:"type"`
	Name string `json:"name"`
	URL  string `json:"url"`
}

func checkToolName(field, name string) error {
	if !isToolName(name) {
		return invalid(field, "it is 1 to 128 letters, digits, hyphens and single underscores, with no hyphen first and no underscore at either end")
	}
	return nil
}

func checkPermission(field string, chosen *Choice) error {
	if chosen != nil && !slices.Contains([]string{"always_allow", "always_ask", "auto"}, chosen.Type) {
		return invalid(field+".permission_policy.type", "it is always_allow, always_ask or auto")
	}
	return nil
}

func (t *ToolSwitch) resolve(field string, defaults ToolSwitch) error {
	t.Enabled, t.PermissionPolicy = cmp.Or(t.Enabled, defaults.Enabled), cmp.Or(t.PermissionPolicy, defaults.PermissionPolicy)
	return checkPermission(field, t.PermissionPolicy)
}

func readTool(field string, raw json.RawMessage) (AgentTool, error) {
	var kind Choice
	switch _ = json.Unmarshal(raw, &kind); kind.Type {
	case builtinToolset, mcpToolset:
		return readToolset(field, raw)
	case customTool:
		return readCustomTool(field, raw)
	}
	return AgentTool{}, invalid(field+".type", "it is %s, %s or %s", builtinToolset, mcpToolset, customTool)
}

func readToolset(field string, raw json.RawMessage) (AgentTool, error) {
	var sent struct {
		Type          string          `json:"type"`
		MCPServerName string          `json:"mcp_server_name"`
		DefaultConfig ToolSwitch      `json:"default_config"`
		Configs       json.RawMessage `json:"configs"`
	}
	if err := decode(field, raw, &sent); err != nil {
		return AgentTool{}, err
	}
	tool := AgentTool{Type: sent.Type, MCPServerName: sent.MCPServerName, DefaultConfig: &sent.DefaultConfig}
	usual := ToolSwitch{new(true), &Choice{"always_allow"}}
	if tool.Type == mcpToolset { // a server can gain tools that nobody has looked at
		usual.PermissionPolicy.Type = "always_ask"
	} else if tool.MCPServerName != "" {
		return tool, invalid(field+".mcp_server_name", "only an %s has one", mcpToolset)
	}
	if err := tool.DefaultConfig.resolve(field+".default_config", usual); err != nil {
		return tool, err
	}
	err := patchList(field+".configs", sent.Configs, &tool.Configs, maxTools, tool.readConfig)
	for i, config := range tool.Configs {
		if err == nil && slices.ContainsFunc(tool.Configs[:i], func(c ToolConfig) bool { return c.Name == config.Name }) {
			err = invalid(item(field+".configs", i)+".name", "%s is configured twice", config.Name)
		}
	}
	return tool, err
}

func (t AgentTool) readConfig(field string, raw json.RawMessage) (config ToolConfig, err error) {
	var fields map[string]json.RawMessage
	if err := decode(field, raw, &fields); err != nil {
		return config, err
	}
	for _, name := range []string{"allowed_domains", "blocked_domains", "url_sources", "max_content_tokens", "user_location"} {
		if !isNull(fields[name]) {
			return config, invalid(below(field, name), "the web tools are the agent's own, and sbx cannot adjust them; switch the tool off, or limit the environment's networking")
		}
		delete(fields, name)
	}
	raw, _ = json.Marshal(fields) // they were just decoded
	switch err = decode(field, raw, &config); {
	case err != nil:
	case t.Type == mcpToolset && config.Type != "":
		err = invalid(field+".type", "a tool of an MCP server has none")
	case t.Type == mcpToolset:
		err = checkToolName(field+".name", config.Name)
	case !slices.Contains(session.BuiltinTools(), config.Name):
		err = invalid(field+".name", "it is one of %s", strings.Join(session.BuiltinTools(), ", "))
	case cmp.Or(config.Type, config.Name) != config.Name:
		err = invalid(field+".type", "it is the same as the name")
	default:
		if config.Type = config.Name; config.Name == "web_fetch" {
			config.URLSources = json.RawMessage("null")
		}
	}
	err = cmp.Or(err, config.resolve(field, *t.DefaultConfig))
	return config, err
}

func readCustomTool(field string, raw json.RawMessage) (AgentTool, error) {
	var sent struct {
		Type             string                     `json:"type"`
		Name             string                     `json:"name"`
		Description      string                     `json:"description"`
		InputSchema      map[string]json.RawMessage `json:"input_schema"`
		PermissionPolicy *Choice                    `json:"permission_policy"`
	}
	if err := decode(field, raw, &sent); err != nil {
		return AgentTool{}, err
	}
	if kind := sent.InputSchema["type"]; sent.InputSchema == nil || given(kind) && string(kind) != `"object"` {
		return AgentTool{}, invalid(field+".input_schema", "it is a JSON Schema of the type object")
	}
	sent.InputSchema["type"] = json.RawMessage(`"object"`)
	schema, _ := json.Marshal(sent.InputSchema) // it was just decoded
	return AgentTool{Type: sent.Type, Name: sent.Name, Description: sent.Description, InputSchema: schema, PermissionPolicy: sent.PermissionPolicy},
		cmp.Or(checkToolName(field+".name", sent.Name), checkText(field+".description", sent.Description, 1, maxToolText),
			checkText(field+".input_schema", string(schema), 1, maxToolText), checkPermission(field, sent.PermissionPolicy))
}

func readServer(field string, raw json.RawMessage) (server MCPServer, err error) {
	switch err = decode(field, raw, &server); {
	case err != nil:
	case server.Type != "url":
		err = invalid(field+".type", "it is url")
	case server.Name == "custom":
		err = invalid(field+".name", "custom is the name of the server that carries custom tools; choose another")
	case server.host() == "":
		err = invalid(field+".url", "it is an http or https URL with no login, fragment, space, quote or $; put a token in a vault")
	default:
		err = checkToolName(field+".name", server.Name)
	}
	return server, err
}

// host returns HOST:PORT as a rule that matches nothing else, or "" if the URL is unfit.
func (m MCPServer) host() string {
	address, err := url.Parse(m.URL)
	if err != nil || address.User != nil || !isPlainURL(m.URL) {
		return ""
	}
	port, known := map[string]uint16{"http": 80, "https": 443}[address.Scheme]
	target, err := policy.ParseTarget(address.Host, port)
	if err != nil || !known {
		return ""
	}
	return target.String()
}

// checkTools checks the tools and the servers against each other.
func (a AgentSettings) checkTools(at string) error {
	seen, count := map[[2]string]bool{}, 0
	for i, tool := range a.Tools {
		field, key := item(below(at, "tools"), i), [2]string{tool.Type, tool.Name + tool.MCPServerName}
		switch count += max(1, len(tool.Configs)); {
		case seen[key]:
			return invalid(field, "it repeats an earlier entry")
		case count > maxTools:
			return invalid(below(at, "tools"), "it has more than the limit of %d tools in all", maxTools)
		case tool.Type == mcpToolset && !slices.ContainsFunc(a.MCPServers, func(m MCPServer) bool { return m.Name == tool.MCPServerName }):
			return invalid(field+".mcp_server_name", "mcp_servers has no server %.100q", tool.MCPServerName)
		}
		seen[key] = true
	}
	for i, server := range a.MCPServers {
		field := item(below(at, "mcp_servers"), i)
		if slices.ContainsFunc(a.MCPServers[:i], func(m MCPServer) bool { return m.Name == server.Name }) {
			return invalid(field+".name", "two servers are called %s", server.Name)
		} else if !seen[[2]string{mcpToolset, server.Name}] {
			return invalid(field, "no tool uses it; add an %s with the mcp_server_name %s to tools", mcpToolset, server.Name)
		}
	}
	return nil
}
