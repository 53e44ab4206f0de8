package api

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Resource is what the CLI reads of an agent, an environment, a deployment or a session.
type Resource struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	Version    int               `json:"version"`
	Status     string            `json:"status"`
	Metadata   map[string]string `json:"metadata"`
	UpdatedAt  time.Time         `json:"updated_at"`
	ArchivedAt *time.Time        `json:"archived_at"`
	// Fields is the whole answer.
	Fields map[string]any `json:"-"`
}

// UnmarshalJSON also fills Fields.
func (r *Resource) UnmarshalJSON(text []byte) error {
	type plain Resource
	if err := json.Unmarshal(text, (*plain)(r)); err != nil {
		return err
	}
	return json.Unmarshal(text, &r.Fields)
}

// SessionEvent is what the CLI reads of any of a session's events.
type SessionEvent struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Content []struct {
		Text string `json:"text"`
	} `json:"content"`
	Name                string          `json:"name"`
	MCPServerName       string          `json:"mcp_server_name"`
	Input               json.RawMessage `json:"input"`
	EvaluatedPermission string          `json:"evaluated_permission"`
	ToolUseID           string          `json:"tool_use_id"`
	CustomToolUseID     string          `json:"custom_tool_use_id"`
	StopReason          struct {
		Type     string   `json:"type"`
		EventIDs []string `json:"event_ids"`
	} `json:"stop_reason"`
	Error struct {
		Message     string `json:"message"`
		RetryStatus struct {
			Type string `json:"type"`
		} `json:"retry_status"`
	} `json:"error"`
}

// ResourcePath names one of a kind, such as "agent", or with an empty ID all of them.
func ResourcePath(kind, id string) string {
	if id == "" {
		return "/v1/" + kind + "s"
	}
	return "/v1/" + kind + "s/" + url.PathEscape(id)
}

// Resource calls a route that answers with one.
func (c *Client) Resource(ctx context.Context, method, path string, body any) (Resource, error) {
	return call[Resource](ctx, c, method, path, body)
}

// Resources returns all of a kind, newest first.
func (c *Client) Resources(ctx context.Context, kind string, archivedToo bool) ([]Resource, error) {
	query := url.Values{}
	if archivedToo {
		query.Set("include_archived", "true")
	}
	return allPages[Resource](ctx, c, ResourcePath(kind, ""), query)
}

// SessionEvents returns a session's history, oldest first.
func (c *Client) SessionEvents(ctx context.Context, id string) ([]SessionEvent, error) {
	return allPages[SessionEvent](ctx, c, ResourcePath("session", id)+"/events", url.Values{"order": {"asc"}})
}

type resourcePage[T any] struct {
	Data     []T    `json:"data"`
	NextPage string `json:"next_page"`
}

func allPages[T any](ctx context.Context, c *Client, path string, query url.Values) (all []T, err error) {
	for query.Set("limit", "100"); ; {
		page, err := call[resourcePage[T]](ctx, c, http.MethodGet, path+"?"+query.Encode(), nil)
		if all = append(all, page.Data...); err != nil || page.NextPage == "" {
			return all, err
		}
		query.Set("page", page.NextPage)
	}
}

// SendSessionEvents returns the events as they were stored.
func (c *Client) SendSessionEvents(ctx context.Context, id string, events ...map[string]any) ([]SessionEvent, error) {
	sent, err := call[resourcePage[SessionEvent]](ctx, c, http.MethodPost, ResourcePath("session", id)+"/events", map[string]any{"events": events})
	return sent.Data, err
}

// FollowSession gives each the events after the one named, or with "0" all, until
// each returns false. A stream that ends first is [ErrDisconnected].
func (c *Client) FollowSession(ctx context.Context, id, after string, each func(SessionEvent) bool) error {
	response, err := c.send(ctx, http.MethodGet, ResourcePath("session", id)+"/events/stream", nil, http.Header{"Last-Event-Id": {after}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for lines := bufio.NewReader(response.Body); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return c.disconnected(ctx, io.ErrUnexpectedEOF)
		}
		var event SessionEvent
		if data, isData := strings.CutPrefix(line, "data:"); !isData {
			continue
		} else if err := json.Unmarshal([]byte(data), &event); err != nil {
			return err
		}
		if event.ID != "" && !each(event) {
			return nil
		}
	}
}
