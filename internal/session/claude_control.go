package session

import (
	"cmp"
	"encoding/json"
)

// claudeRequest is a question for leave to use a tool, or an MCP message for [CustomServer].
type claudeRequest struct {
	Subtype   string
	ToolName  string `json:"tool_name"`
	ToolUseID string `json:"tool_use_id"`
	Input     json.RawMessage
	Message   struct {
		ID     json.RawMessage
		Method string
		Params struct {
			ProtocolVersion string
			Meta            struct {
				ToolUseID string `json:"claudecode/toolUseId"`
			} `json:"_meta"`
		}
	}
}

func replyToClaude(d *draft, request string, response object) {
	tellClaude(d, object{"type": "control_response", "response": object{"subtype": "success", "request_id": request, "response": response}})
}

func interruptClaude(d *draft) {
	tellClaude(d, object{"type": "control_request", "request_id": "interrupt", "request": object{"subtype": "interrupt"}})
}

// overloaded bounds what questions and answers add to the state, which every commit writes.
func (t *turn) overloaded(arguments int) bool {
	const mostFrames, mostUnread = 10_000, 3 * MaxLineBytes // the message may be among it
	unread := 0
	for _, frame := range t.Outbox {
		unread += len(frame)
	}
	for _, c := range t.Calls {
		arguments += len(c.Arguments)
	}
	return len(t.Outbox) > mostFrames || unread > mostUnread || arguments > MaxLineBytes
}

func readClaudeRequest(d *draft, id string, request claudeRequest) {
	if len(id) > maxIDBytes {
		d.abort("the agent gave a question an ID longer than the limit of %d bytes", maxIDBytes)
		return
	} else if d.Turn.overloaded(len(request.Input)) {
		d.abort("the agent asks more questions than can be kept, or does not read the answers")
		return
	}
	switch request.Subtype {
	case "can_use_tool":
		c := d.openCall(request.ToolUseID, d.config.claudeTool(request.ToolName, request.Input), request.Input)
		c.Question, c.Arguments = id, request.Input
	case "mcp_message":
		reply := object{"jsonrpc": "2.0", "id": request.Message.ID}
		if result := serveCustomTools(d, request); result != nil {
			reply["result"] = result
		} else {
			reply["error"] = object{"code": -32601, "message": "Method not found"}
		}
		replyToClaude(d, id, object{"mcp_response": reply})
	default:
		tellClaude(d, object{"type": "control_response", "response": object{"subtype": "error", "request_id": id, "error": "sbx does not answer this"}})
	}
}

// answerClaude gives leave for a custom tool only once its result is here: that
// question has no time limit, and an MCP call has.
func answerClaude(d *draft) {
	for _, c := range d.Turn.Calls {
		if c.Question == "" {
			continue
		}
		if c.Bash && c.Policy == Allow { // a rule may have come since the call was made
			if c.Arguments, c.Denial = d.judgeCall(c.Arguments); c.Denial != "" {
				c.Policy = Off
			}
		}
		verdict := object{"behavior": "deny", "message": cmp.Or(c.Denial, "This call was not allowed.")}
		if c.Policy == Allow && !c.Spent {
			verdict = object{"behavior": "allow", "updatedInput": c.Arguments}
		}
		replyToClaude(d, c.Question, verdict)
		c.Question, c.Arguments, c.Spent = "", nil, c.Once
	}
}

func serveCustomTools(d *draft, request claudeRequest) object {
	switch message := request.Message; {
	case message.ID == nil || message.Method == "ping":
		return object{}
	case message.Method == "initialize":
		return object{"protocolVersion": message.Params.ProtocolVersion, "capabilities": object{"tools": object{}}, "serverInfo": object{"name": CustomServer, "version": "1"}}
	case message.Method == "tools/list":
		tools := []object{}
		for _, custom := range d.config.Custom {
			tools = append(tools, object{"name": custom.Name, "description": custom.Description, "inputSchema": custom.Schema})
		}
		return object{"tools": tools}
	case message.Method == "tools/call":
		if c := d.Turn.findCall(message.Params.Meta.ToolUseID); c != nil && c.Result != nil {
			return object{"content": mcpContent(c.Result.Content), "isError": c.Result.IsError}
		}
		return object{"content": mcpContent([]Block{TextBlock("The client gave no result.")}), "isError": true}
	}
	return nil
}

func mcpContent(blocks []Block) []any {
	content := []any{}
	for _, block := range blocks {
		var source Source
		_ = json.Unmarshal(block.Source, &source) // a search result's is a string
		switch {
		case block.Type == "text":
			content = append(content, block)
		case block.Type == "image" && source.Type == "base64":
			content = append(content, object{"type": "image", "data": source.Data, "mimeType": source.MediaType})
		case source.Type == "base64":
			content = append(content, object{"type": "resource", "resource": object{"uri": "result:document", "blob": source.Data, "mimeType": source.MediaType}})
		case source.Type == "text":
			content = append(content, TextBlock(source.Data))
		default:
			content = append(content, TextBlock(string(marshal(block))))
		}
	}
	return content
}
