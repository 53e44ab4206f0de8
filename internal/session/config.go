package session

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
)

// Adapter is how sbx speaks to a kit's agent.
type Adapter string

// The adapters.
const (
	Claude Adapter = "claude"
	Codex  Adapter = "codex"
	// Text gives the message to the kit's command as its input, and streams its output.
	Text Adapter = "text"
)

// AdapterFor goes by the program, so that a kit which extends a built-in one keeps its adapter.
func AdapterFor(command []string) Adapter {
	if len(command) > 0 {
		if known := Adapter(path.Base(command[0])); known == Claude || known == Codex {
			return known
		}
	}
	return Text
}

// Policy says what happens when an agent calls a tool.
type Policy string

// The policies. The zero value is Off.
const (
	Off   Policy = ""
	Allow Policy = "allow"
	Ask   Policy = "ask"
)

// BuiltinTools returns the names of the agent's own tools, as the API spells them.
func BuiltinTools() []string {
	return []string{"bash", "edit", "read", "write", "glob", "grep", "web_fetch", "web_search"}
}

// Config is what an agent is given for a turn.
type Config struct {
	Model  string `json:"model"`
	Effort string `json:"effort,omitempty"`
	System string `json:"system,omitempty"`
	// Builtin is nil for an agent with no toolset. Claude then has no tools, and the others all of theirs.
	Builtin map[string]Policy `json:"builtin"`
	Custom  []CustomTool      `json:"custom,omitempty"`
	Servers []Server          `json:"servers,omitempty"`
	Skills  []string          `json:"skills,omitempty"`
	// TimedCommands says that some commands have a time limit, so none may go to the background.
	TimedCommands bool `json:"timed_commands,omitempty"`
}

// CustomTool is run by the client.
type CustomTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
	Policy      Policy          `json:"policy"`
}

// Server is an MCP server that the agent reaches over HTTP, through the proxy.
type Server struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	// Placeholder, if any, is sent as a bearer token, and swapped by the proxy.
	Placeholder string `json:"placeholder,omitempty"`
	// Default is the policy of each tool that Tools does not name.
	Default Policy            `json:"default"`
	Tools   map[string]Policy `json:"tools,omitempty"`
}

// maxArgumentBytes stays under what Linux allows for one argument or variable.
const maxArgumentBytes = 120 << 10

// Check says what an adapter could not enforce.
func (c Config) Check(adapter Adapter) error {
	if adapter == Claude {
		return nil
	}
	refuse := func(what string) error {
		return fmt.Errorf("the %s adapter cannot enforce %s; only claude's can", adapter, what)
	}
	check := func(tool string, policy Policy) error {
		return map[Policy]error{Ask: refuse("approval for " + tool), Off: refuse("switching off " + tool)}[policy]
	}
	for _, name := range BuiltinTools() {
		if err := check(name, c.Builtin[name]); err != nil && c.Builtin != nil {
			return err
		}
	}
	if len(tomlString(c.System)) > maxArgumentBytes {
		return fmt.Errorf("the %s adapter takes a system prompt of at most %d KiB", adapter, maxArgumentBytes>>10)
	}
	if len(c.Custom) > 0 {
		return refuse("custom tools")
	}
	for _, server := range c.Servers {
		if adapter == Text {
			return refuse("MCP servers")
		}
		for _, policy := range append(slices.Collect(maps.Values(server.Tools)), server.Default) {
			if err := check("tools of the MCP server "+server.Name, policy); err != nil {
				return err
			}
		}
	}
	return nil
}
