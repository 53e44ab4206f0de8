package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// HostLog counts the connections of one sandbox to one host with one outcome.
type HostLog struct {
	SandboxID string    `json:"sandbox_id"`
	Sandbox   string    `json:"sandbox"`
	Host      string    `json:"host"`
	ProxyType string    `json:"proxy_type"`
	Rule      string    `json:"rule"`
	Reason    string    `json:"reason"`
	Count     int64     `json:"count"`
	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
}

// PolicyLog is the answer of `sbx policy log`, newest first.
type PolicyLog struct {
	UpdatedAt time.Time `json:"updated_at"`
	Allowed   []HostLog `json:"allowed"`
	Blocked   []HostLog `json:"blocked"`
}

// LogRecord is one connection, or one request that the proxy read. Its texts
// come from the sandbox: escape them for display.
type LogRecord struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"time"`
	DurationMS float64   `json:"duration_ms"`
	// Open marks what is still under way, and has no bytes or duration yet.
	Open      bool   `json:"open"`
	SandboxID string `json:"sandbox_id"`
	Sandbox   string `json:"sandbox"`
	// Target is host:port, or empty if the request named none.
	Target    string `json:"target"`
	ProxyType string `json:"proxy_type"`
	Method    string `json:"method"`
	Path      string `json:"path"`
	// Verdict is "allowed" or "blocked".
	Verdict  string `json:"verdict"`
	DenyKind string `json:"deny_kind"`
	Rule     string `json:"rule"`
	Reason   string `json:"reason"`
	// Credential names the services whose secrets were added.
	Credential    string `json:"credential"`
	Note          string `json:"note"`
	Status        int    `json:"status"`
	BytesSent     int64  `json:"bytes_sent"`
	BytesReceived int64  `json:"bytes_received"`
	Error         string `json:"error"`
}

// LogEvent is one line of a followed log. One field is set.
type LogEvent struct {
	Record *LogRecord `json:"record,omitempty"`
	// Gap says that retention removed records before the reader got to them.
	Gap   bool   `json:"gap,omitempty"`
	Error *Error `json:"error,omitempty"`
}

// Suggestion is what a sandbox was refused and still would be.
type Suggestion struct {
	Sandbox string `json:"sandbox"`
	// Hosts is sorted by host.
	Hosts []BlockedHost `json:"hosts"`
}

// BlockedHost is a host:port of a [Suggestion].
type BlockedHost struct {
	Host  string `json:"host"`
	Count int64  `json:"count"`
	// Withheld, if set, says why a kit should not or cannot allow the host.
	Withheld string `json:"withheld,omitempty"`
}

func logQuery(sandbox string, limit int) string {
	return "?" + url.Values{"sandbox": {sandbox}, "limit": {strconv.Itoa(limit)}}.Encode()
}

// PolicyLog summarises the traffic of a sandbox, which may have been removed,
// or with no name of all. A limit of 0 means none.
func (c *Client) PolicyLog(ctx context.Context, sandbox string, limit int) (PolicyLog, error) {
	return call[PolicyLog](ctx, c, http.MethodGet, "/v1/policy/log"+logQuery(sandbox, limit), nil)
}

// MaxLogRecords is the most that [Client.LogRecords] returns.
const MaxLogRecords = 100_000

// LogRecords returns the records behind [Client.PolicyLog], newest first.
func (c *Client) LogRecords(ctx context.Context, sandbox string, limit int) ([]LogRecord, error) {
	return call[[]LogRecord](ctx, c, http.MethodGet, "/v1/policy/log/records"+logQuery(sandbox, limit), nil)
}

// FollowLog gives receive the newest limit records, oldest first, and then
// each new one. It returns only with an error.
func (c *Client) FollowLog(ctx context.Context, sandbox string, limit int, receive func(LogEvent) error) error {
	response, err := c.send(ctx, http.MethodGet, "/v1/policy/log/events"+logQuery(sandbox, limit), nil, http.Header{})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for events := json.NewDecoder(response.Body); ; {
		var event LogEvent
		if err := events.Decode(&event); err != nil {
			return c.disconnected(ctx, err)
		}
		if event.Error != nil {
			return event.Error
		}
		if err := receive(event); err != nil {
			return err
		}
	}
}

// Suggest lists what the sandbox was refused and still would be.
func (c *Client) Suggest(ctx context.Context, sandbox string) (Suggestion, error) {
	return call[Suggestion](ctx, c, http.MethodGet, "/v1/policy/suggestion?sandbox="+url.QueryEscape(sandbox), nil)
}
