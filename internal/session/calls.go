package session

import (
	"encoding/json"
	"slices"
	"time"
)

const (
	// maxCalls bounds the tool calls that have no result yet.
	maxCalls = 1000
	// maxIDBytes bounds the agent's names for calls and questions.
	maxIDBytes = 256
)

// call is a use of a tool, from the agent's wish to its result.
type call struct {
	// ID is the agent's name for it. Event is ours, and Type that event's.
	ID    string `json:"id"`
	Event string `json:"event"`
	Type  string `json:"type"`
	// Policy turns from Ask to Allow or Off with the client's answer.
	Policy Policy `json:"policy"`
	Denial string `json:"denial,omitempty"`
	// Once says that the client has approved it, which is good for one question. Spent says that this was answered.
	Once  bool `json:"once,omitempty"`
	Spent bool `json:"spent,omitempty"`
	// Result is the client's, for a custom tool.
	Result *result `json:"result,omitempty"`
	// Question is the ID of the request with which the agent waits for leave, and Arguments are in it.
	Question  string          `json:"question,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Announced says that the client has been told to answer it.
	Announced bool `json:"announced,omitempty"`
	// Since is when it began to wait for approval. Bash says that the command rules bind it.
	Since time.Time `json:"since,omitzero"`
	Bash  bool      `json:"bash,omitempty"`
}

type result struct {
	Content []Block `json:"content"`
	IsError bool    `json:"is_error"`
}

// tool is what an agent calls.
type tool struct {
	kind, server, name string
	policy             Policy
}

func (c *call) lacksAnswer() bool {
	return c.Policy == Ask || c.Type == customToolUse && c.Policy == Allow && c.Result == nil
}

func (t *turn) findCall(id string) *call {
	if at := slices.IndexFunc(t.Calls, func(c *call) bool { return c.ID == id }); at >= 0 {
		return t.Calls[at]
	}
	return nil
}

// parked lasts until the client has answered all that it was asked.
func (t *turn) parked() bool {
	return t != nil && !t.Interrupted && !t.Over &&
		slices.ContainsFunc(t.Calls, func(c *call) bool { return c.lacksAnswer() && (c.Question != "" || c.Announced) })
}

func (t *turn) unanswered() (events []string) {
	for _, c := range t.Calls {
		if c.lacksAnswer() {
			events = append(events, c.Event)
		}
	}
	return events
}

// openCall emits the use of a tool, unless the call is known. It may abort the turn.
func (d *draft) openCall(id string, used tool, arguments json.RawMessage) *call {
	if known := d.Turn.findCall(id); known != nil {
		return known
	}
	if len(id) > maxIDBytes {
		d.abort("the agent gave a tool call an ID longer than the limit of %d bytes", maxIDBytes)
		return new(call)
	}
	if len(arguments) == 0 || arguments[0] != '{' {
		arguments = json.RawMessage("{}")
	}
	event, denial, bash := eventOf(used.kind), "", used.isBash() && d.Turn.Adapter == Claude
	if bash && used.policy != Off {
		if _, denial = d.judgeCall(arguments); denial != "" {
			used.policy = Off
		}
	}
	event.Name, event.MCPServerName, event.Arguments, event.EvaluatedPermission = used.name, used.server, arguments, "deny"
	if used.policy != Off {
		event.EvaluatedPermission, event.Evaluation = string(used.policy), &Tag{"always_" + string(used.policy)}
	}
	stored := d.emit(event)
	if event.ID = stored.ID; d.governor != nil {
		d.called = append(d.called, event)
	}
	c := &call{ID: id, Event: stored.ID, Type: used.kind, Policy: used.policy, Denial: denial, Bash: bash}
	if c.Policy == Ask {
		c.Since = stored.At
	}
	if d.Turn.Calls = append(d.Turn.Calls, c); len(d.Turn.Calls) > maxCalls {
		d.abort("the agent has more than the limit of %d tool calls open", maxCalls)
	}
	return c
}

// closeCall emits a tool's result. That of a custom tool came from the client.
func (d *draft) closeCall(id string, content []Block, isError bool) {
	c := d.Turn.findCall(id)
	if c == nil {
		return
	}
	d.Turn.Calls = slices.DeleteFunc(d.Turn.Calls, func(other *call) bool { return other == c })
	event := Event{Input: Input{Content: append([]Block{}, content...), IsError: &isError}}
	switch c.Type {
	case toolUse:
		event.Type, event.ToolUseID = toolResult, c.Event
	case mcpToolUse:
		event.Type, event.MCPToolUseID = mcpToolResult, c.Event
	default:
		return
	}
	d.emit(event)
}
