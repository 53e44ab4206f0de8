package session

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The types of the events that a client sends.
const (
	UserMessage      = "user.message"
	UserInterrupt    = "user.interrupt"
	UserConfirmation = "user.tool_confirmation"
	UserCustomResult = "user.custom_tool_result"
)

const (
	agentMessage   = "agent.message"
	agentThinking  = "agent.thinking"
	agentCompacted = "agent.thread_context_compacted"
	toolUse        = "agent.tool_use"
	toolResult     = "agent.tool_result"
	mcpToolUse     = "agent.mcp_tool_use"
	mcpToolResult  = "agent.mcp_tool_result"
	customToolUse  = "agent.custom_tool_use"

	statusRunning    = "session.status_running"
	statusIdle       = "session.status_idle"
	statusTerminated = "session.status_terminated"
	sessionError     = "session.error"
	sessionUsage     = "session.usage"
	sessionDeleted   = "session.deleted"
)

// Input holds the fields that a client may send.
type Input struct {
	Type    string  `json:"type"`
	Content []Block `json:"content,omitzero"`
	// ToolUseID and CustomToolUseID are the IDs of events.
	ToolUseID       string `json:"tool_use_id,omitempty"`
	CustomToolUseID string `json:"custom_tool_use_id,omitempty"`
	// Result is allow or deny.
	Result      string `json:"result,omitempty"`
	DenyMessage string `json:"deny_message,omitempty"`
	IsError     *bool  `json:"is_error,omitempty"`
	// SessionThreadID must be null: a session has one thread.
	SessionThreadID *string `json:"session_thread_id,omitempty"`
}

// Event is anything that happened in a session. Its type says which fields it has.
type Event struct {
	ID string `json:"id"`
	Input
	ProcessedAt time.Time `json:"processed_at"`

	Name                string          `json:"name,omitempty"`
	Arguments           json.RawMessage `json:"input,omitempty"`
	EvaluatedPermission string          `json:"evaluated_permission,omitempty"`
	Evaluation          *Tag            `json:"evaluation,omitempty"`
	MCPServerName       string          `json:"mcp_server_name,omitempty"`
	MCPToolUseID        string          `json:"mcp_tool_use_id,omitempty"`

	StopReason  *StopReason     `json:"stop_reason,omitempty"`
	StopDetails json.RawMessage `json:"stop_details,omitempty"`
	Error       *Failure        `json:"error,omitempty"`
	Usage       *Usage          `json:"usage,omitempty"`

	// These are what an update of the session changed.
	Agent    json.RawMessage   `json:"agent,omitempty"`
	Title    json.RawMessage   `json:"title,omitempty"`
	Metadata map[string]string `json:"metadata,omitzero"`
}

func eventOf(kind string) Event { return Event{Input: Input{Type: kind}} }

// Tag is an object that has only a type.
type Tag struct {
	Type string `json:"type"`
}

// StopReason says why a session is idle.
type StopReason struct {
	// Type is end_turn, requires_action, retries_exhausted or refusal.
	Type     string   `json:"type"`
	EventIDs []string `json:"event_ids,omitempty"`
}

// Failure is what a session.error holds.
type Failure struct {
	Type    string `json:"type"`
	Message string `json:"message"`
	// RetryStatus is retrying, exhausted (the turn has ended) or terminal (the session has).
	RetryStatus   Tag    `json:"retry_status"`
	MCPServerName string `json:"mcp_server_name,omitempty"`
	RepositoryURL string `json:"repository_url,omitempty"`
}

// Error lets a [Host] give the type of a failure.
func (f *Failure) Error() string { return f.Message }

// Usage adds up a session's turns, as its agent reported them.
type Usage struct {
	InputTokens          int64 `json:"input_tokens"`
	OutputTokens         int64 `json:"output_tokens"`
	CacheReadInputTokens int64 `json:"cache_read_input_tokens"`
	CacheCreation        struct {
		Hour        int64 `json:"ephemeral_1h_input_tokens"`
		FiveMinutes int64 `json:"ephemeral_5m_input_tokens"`
	} `json:"cache_creation"`
	ActiveSeconds float64 `json:"active_seconds"`
}

// tokens keeps an agent's count from making a sum negative.
func tokens(reported int64) int64 { return min(max(reported, 0), 1<<36) }

// Block is a piece of a message or of a tool's result.
type Block struct {
	// Type is text, image, document or search_result.
	Type string  `json:"type"`
	Text *string `json:"text,omitempty"`
	// Source is a [Source], or a search result's address.
	Source    json.RawMessage `json:"source,omitempty"`
	Title     *string         `json:"title,omitempty"`
	Context   *string         `json:"context,omitempty"`
	Content   []Block         `json:"content,omitempty"`
	Citations json.RawMessage `json:"citations,omitempty"`
}

// Source is where an image or a document is.
type Source struct {
	// Type is base64, text, url or file.
	Type      string `json:"type"`
	MediaType string `json:"media_type,omitempty"`
	Data      string `json:"data,omitempty"`
	URL       string `json:"url,omitempty"`
	FileID    string `json:"file_id,omitempty"`
}

// TextBlock returns a block of text.
func TextBlock(text string) Block { return Block{Type: "text", Text: &text} }

func textOf(blocks []Block) string {
	var texts []string
	for _, block := range blocks {
		if block.Text != nil {
			texts = append(texts, *block.Text)
		}
	}
	return strings.Join(texts, "\n\n")
}

// eventID ends in the event's position, which counts from 1, so IDs sort and need no index.
func eventID(session string, position int64) string {
	return fmt.Sprintf("sevt_%s%010d", session[max(0, len(session)-12):], position)
}

func positionOf(session, id string) (position int64, ok bool) {
	position, err := strconv.ParseInt(id[max(0, len(id)-10):], 10, 64)
	return position, err == nil && position > 0 && eventID(session, position) == id
}
