package session

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/protocol"

	"github.com/sbx/sbx/internal/stream"
)

type codex struct{}

// tomlString is JSON's, but for the one character that only TOML forbids.
func tomlString(text string) string {
	return strings.ReplaceAll(string(marshal(text)), "\x7f", `\u007f`)
}

func (codex) command(setup Setup, conversation string) (command, env []string) {
	config := setup.Config
	command = append(slices.Clone(setup.Command), "exec", "--json", "--skip-git-repo-check")
	for _, option := range [][2]string{{"model", config.Model}, {"model_reasoning_effort", config.Effort}, {"developer_instructions", config.System}} {
		if option[1] != "" {
			command = append(command, "-c", option[0]+"="+tomlString(option[1]))
		}
	}
	var servers []string
	for _, server := range config.Servers {
		fields := "url=" + tomlString(server.URL)
		if server.Placeholder != "" {
			fields += ",http_headers={Authorization=" + tomlString("Bearer "+server.Placeholder) + "}"
		}
		servers = append(servers, tomlString(server.Name)+"={"+fields+"}")
	}
	// A session has the tools that its agent names, and the kit would add the gateway's.
	if !slices.ContainsFunc(config.Servers, func(s Server) bool { return s.Name == "mcp-gateway" }) {
		servers = append(servers, "mcp-gateway={enabled=false,url="+tomlString(protocol.MCPURL)+"}")
	}
	command = append(command, "-c", "mcp_servers={"+strings.Join(servers, ",")+"}")
	if conversation != "" {
		command = append(command, "resume", conversation)
	}
	return append(command, "-"), nil
}

func (codex) open(d *draft, message []Block) {
	d.Turn.write([]byte(textOf(message)))
	d.Turn.endInput()
}

type codexLine struct {
	Type, Message string
	ThreadID      string `json:"thread_id"`
	Item          codexItem
	Error         struct{ Message string }
	Usage         struct {
		Input  int64 `json:"input_tokens"`
		Cached int64 `json:"cached_input_tokens"`
		Output int64 `json:"output_tokens"`
	}
}

type codexItem struct {
	ID, Type, Status, Text string
	Command, Query         string
	Output                 string `json:"aggregated_output"`
	Server, Tool           string
	Arguments, Changes     json.RawMessage
	Result                 struct{ Content json.RawMessage }
	Error                  struct{ Message string }
}

func (codex) read(d *draft, kind stream.Kind, output []byte) {
	readLines(d, kind, output, func(d *draft, line codexLine) {
		switch line.Type {
		case "thread.started":
			if conversationID.MatchString(line.ThreadID) {
				d.Conversation = line.ThreadID
			}
		case "item.started", "item.completed":
			readCodexItem(d, line.Item, line.Type == "item.completed")
		case "error": // it tries again by itself, or else fails the turn
			d.Turn.complain([]byte(line.Message + "\n"))
		case "turn.failed":
			d.Turn.Over = true
			if !d.Turn.Interrupted {
				d.Turn.Failure = new(modelFailure(0, brief(line.Error.Message)))
			}
		case "turn.completed": // its counts are the whole conversation's
			d.Turn.Over = true
			d.Usage.InputTokens, d.Usage.CacheReadInputTokens, d.Usage.OutputTokens = tokens(line.Usage.Input-line.Usage.Cached), tokens(line.Usage.Cached), tokens(line.Usage.Output)
		}
	})
}

func readCodexItem(d *draft, item codexItem, completed bool) {
	used, arguments := tool{kind: toolUse, policy: Allow}, item.Arguments
	switch item.Type {
	case "command_execution":
		used.name, arguments = "bash", marshal(object{"command": item.Command})
	case "file_change":
		used.name, arguments = "edit", marshal(object{"changes": item.Changes})
	case "web_search":
		used.name, arguments = "web_search", marshal(object{"query": item.Query})
	case "mcp_tool_call":
		used.kind, used.server, used.name = mcpToolUse, item.Server, item.Tool
	default:
		if completed && item.Type == "agent_message" {
			d.say(item.Text)
		} else if completed && item.Type == "reasoning" {
			d.emit(eventOf(agentThinking))
		}
		return
	}
	if d.openCall(item.ID, used, arguments); completed {
		content := resultBlocks(item.Result.Content)
		if text := cmp.Or(item.Output, item.Error.Message); text != "" {
			content = append(content, TextBlock(text))
		}
		d.closeCall(item.ID, content, item.Status == "failed" || item.Status == "declined")
	}
}
