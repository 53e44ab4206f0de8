package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/stream"
)

// CustomServer is the MCP server under which an agent sees the custom tools.
const CustomServer = "custom"

type (
	claude struct{}
	object = map[string]any
)

var (
	claudeTools = map[string]string{
		"Bash": "bash", "Edit": "edit", "Read": "read", "Write": "write", "Glob": "glob", "Grep": "grep", "WebFetch": "web_fetch", "WebSearch": "web_search",
	}
	notInToolNames = regexp.MustCompile(`[^a-zA-Z0-9_-]`)
	// conversationID keeps what an agent reports from becoming an option of the next one.
	conversationID = regexp.MustCompile(`^[0-9a-zA-Z][0-9a-zA-Z_-]{0,99}$`)
)

func claudeName(parts ...string) string {
	return notInToolNames.ReplaceAllString(strings.Join(append([]string{"mcp"}, parts...), "__"), "_")
}

// command has Claude ask about every call that is not plainly allowed, even one that it thinks harmless.
func (claude) command(setup Setup, conversation string) (command, env []string) {
	config, tools, servers := setup.Config, []string{}, object{}
	rules := map[Policy][]string{Allow: {}, Ask: {}, Off: {}}
	for _, name := range slices.Sorted(maps.Keys(claudeTools)) {
		if policy := config.Builtin[claudeTools[name]]; policy != Off {
			if name == "Bash" { // the command rules are the daemon's
				policy = Ask
			}
			tools, rules[policy] = append(tools, name), append(rules[policy], name)
		}
	}
	if len(config.Skills) > 0 {
		tools, rules[Ask] = append(tools, "Skill"), append(rules[Ask], "Skill")
	}
	for _, server := range config.Servers {
		headers := object{}
		if server.Placeholder != "" {
			headers["Authorization"] = "Bearer " + server.Placeholder
		}
		servers[server.Name], rules[Ask] = object{"type": "http", "url": server.URL, "headers": headers}, append(rules[Ask], claudeName(server.Name))
		for _, name := range slices.Sorted(maps.Keys(server.Tools)) {
			if server.Tools[name] == Off {
				rules[Off] = append(rules[Off], claudeName(server.Name, name))
			}
		}
	}
	if len(config.Custom) > 0 {
		servers[CustomServer], rules[Ask] = object{"type": "sdk", "name": CustomServer}, append(rules[Ask], claudeName(CustomServer))
	}
	command = append(slices.DeleteFunc(slices.Clone(setup.Command), func(word string) bool { return word == "--dangerously-skip-permissions" }),
		"--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json", "--permission-prompt-tool=stdio", "--permission-mode=default",
		"--tools="+strings.Join(tools, ","), "--strict-mcp-config", "--mcp-config="+string(marshal(object{"mcpServers": servers})),
		"--settings="+string(marshal(object{"permissions": object{"allow": rules[Allow], "ask": rules[Ask], "deny": rules[Off]}})))
	for _, option := range [][2]string{{"--model=", config.Model}, {"--effort=", config.Effort}, {"--resume=", conversation}} {
		if option[1] != "" {
			command = append(command, option[0]+option[1])
		}
	}
	if env = []string{"ENABLE_TOOL_SEARCH=false"}; config.TimedCommands {
		env = append(env, "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1") // or a command whose time is up goes on there
	}
	return command, env
}

// open sends the system prompt as input, since it may be too long for an argument.
func (claude) open(d *draft, message []Block) {
	greeting := object{"subtype": "initialize"}
	if d.config.System != "" {
		greeting["appendSystemPrompt"] = d.config.System
	}
	if len(d.config.Custom) > 0 {
		greeting["sdkMcpServers"] = []string{CustomServer}
	}
	tellClaude(d, object{"type": "control_request", "request_id": "initialize", "request": greeting})
	tellClaude(d, object{"type": "user", "message": object{"role": "user", "content": message}})
}

func tellClaude(d *draft, line object) { d.Turn.write(append(marshal(line), '\n')) }

// claudeTool says what Claude means by a name, and whether it may be used.
func (c Config) claudeTool(name string, arguments json.RawMessage) tool {
	if ours, builtin := claudeTools[name]; builtin {
		return tool{kind: toolUse, name: ours, policy: c.Builtin[ours]}
	}
	for _, custom := range c.Custom {
		if claudeName(CustomServer, custom.Name) == name {
			return tool{kind: customToolUse, name: custom.Name, policy: custom.Policy}
		}
	}
	found := tool{kind: toolUse, name: name}
	for _, server := range c.Servers {
		if rest, ok := strings.CutPrefix(name, claudeName(server.Name, "")); ok && len(server.Name) > len(found.server) {
			found = tool{kind: mcpToolUse, server: server.Name, name: rest, policy: server.Default}
			// Claude spells several names alike, and the strictest of them stands.
			strictness, strictest := []Policy{Allow, Ask, Off}, -1
			for _, own := range slices.Sorted(maps.Keys(server.Tools)) {
				if rank := slices.Index(strictness, server.Tools[own]); rank > strictest && claudeName(server.Name, own) == name {
					found.name, found.policy, strictest = own, server.Tools[own], rank
				}
			}
		}
	}
	var wanted struct{ Skill string }
	if name == "Skill" && json.Unmarshal(arguments, &wanted) == nil && slices.Contains(c.Skills, strings.TrimPrefix(wanted.Skill, "/")) {
		found.name, found.policy = "skill", Allow
	}
	return found
}

type claudeLine struct {
	Type, Subtype string
	SessionID     string `json:"session_id"`
	Message       struct{ Content []claudeBlock }
	// Error is set on a message that Claude made up to show a failure.
	Error       string
	ErrorStatus int                             `json:"error_status"`
	Servers     []struct{ Name, Status string } `json:"mcp_servers"`

	RequestID string `json:"request_id"`
	Request   claudeRequest

	IsError    bool `json:"is_error"`
	Result     string
	Errors     []string
	APIStatus  int    `json:"api_error_status"`
	StopReason string `json:"stop_reason"`
	Usage      Usage
}

type claudeBlock struct {
	Type, Text, ID, Name string
	Input, Content       json.RawMessage
	ToolUseID            string `json:"tool_use_id"`
	IsError              bool   `json:"is_error"`
}

func (claude) read(d *draft, kind stream.Kind, output []byte) {
	readLines(d, kind, output, func(d *draft, line claudeLine) {
		switch line.Type {
		case "system":
			readClaudeSystem(d, line)
		case "assistant", "user":
			readClaudeMessage(d, line)
		case "control_request":
			readClaudeRequest(d, line.RequestID, line.Request)
		case "result":
			readClaudeResult(d, line)
		}
	})
}

func readClaudeSystem(d *draft, line claudeLine) {
	switch line.Subtype {
	case "init":
		for _, server := range line.Servers {
			if kind, failed := map[string]string{"failed": "mcp_connection_failed_error", "needs-auth": "mcp_authentication_failed_error"}[server.Status]; failed {
				d.report(Failure{Type: kind, MCPServerName: server.Name, Message: fmt.Sprintf(
					"this turn goes without the MCP server %s (%s); check its URL, the vaults, and: sbx policy log", server.Name, server.Status)}, "retrying")
			}
		}
	case "compact_boundary":
		d.emit(eventOf(agentCompacted))
	case "api_retry":
		d.report(modelFailure(line.ErrorStatus, "a request to the model failed: "+line.Error), "retrying")
	}
}

func modelFailure(status int, message string) Failure {
	const overloaded = 529
	known := map[int]string{http.StatusTooManyRequests: "model_rate_limited_error", overloaded: "model_overloaded_error", http.StatusPaymentRequired: "billing_error"}
	if status == http.StatusUnauthorized {
		message += "; store the model's key on the host with: sbx secret set"
	}
	return Failure{Type: cmp.Or(known[status], "model_request_failed_error"), Message: message}
}

func readClaudeMessage(d *draft, line claudeLine) {
	// Only now is there a conversation that --resume would find.
	if conversationID.MatchString(line.SessionID) {
		d.Conversation = line.SessionID
	}
	for _, block := range line.Message.Content {
		switch {
		case d.Turn.Over:
		case block.Type == "tool_result":
			d.closeCall(block.ToolUseID, resultBlocks(block.Content), block.IsError)
		case line.Type == "user" || line.Error != "":
		case block.Type == "text":
			d.say(block.Text)
		case block.Type == "thinking" || block.Type == "redacted_thinking":
			d.emit(eventOf(agentThinking))
		case block.Type == "tool_use":
			d.openCall(block.ID, d.config.claudeTool(block.Name, block.Input), block.Input)
		}
	}
}

// resultBlocks reads a tool's result, which is a string or a list. What the API has no form for becomes text.
func resultBlocks(content json.RawMessage) (blocks []Block) {
	var text string
	var list []json.RawMessage
	if json.Unmarshal(content, &text) == nil && text != "" {
		return []Block{TextBlock(text)}
	}
	_ = json.Unmarshal(content, &list) // anything else is no content
	for _, raw := range list {
		var block Block
		if json.Unmarshal(raw, &block) != nil || (block.Type != "text" || block.Text == nil) && (block.Type != "image" && block.Type != "document" || block.Source == nil) {
			block = TextBlock(string(raw))
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func readClaudeResult(d *draft, line claudeLine) {
	total, used, t := &d.Usage, line.Usage, d.Turn
	total.InputTokens += tokens(used.InputTokens)
	total.OutputTokens += tokens(used.OutputTokens)
	total.CacheReadInputTokens += tokens(used.CacheReadInputTokens)
	total.CacheCreation.Hour += tokens(used.CacheCreation.Hour)
	total.CacheCreation.FiveMinutes += tokens(used.CacheCreation.FiveMinutes)
	t.Over, t.Refused = true, line.StopReason == "refusal"
	t.endInput()
	if line.IsError && !t.Interrupted {
		t.Failure = &Failure{Message: brief(cmp.Or(line.Result, strings.Join(line.Errors, "; "), line.Subtype))}
		if strings.HasPrefix(line.Result, "Not logged in") { // its own advice, /login, needs a terminal
			t.Failure = new(modelFailure(http.StatusUnauthorized, "Claude has no key"))
		} else if line.APIStatus != 0 || strings.HasPrefix(line.Result, "API Error") {
			t.Failure = new(modelFailure(line.APIStatus, t.Failure.Message))
		}
	}
}
