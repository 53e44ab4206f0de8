// Package timeline keeps the audit trail: one chain of records, each of which
// holds the hash of the one before.
package timeline

import "time"

// Record is one thing that somebody did. Its JSON is what `sbx audit --json` prints.
type Record struct {
	// ID counts the records of a home, so a reader can resume after one.
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	// Actor is user, console, key:NAME, schedule:ID, sandbox or daemon.
	Actor     string `json:"actor"`
	Sandbox   string `json:"sandbox,omitempty"`
	SandboxID string `json:"sandbox_id,omitempty"`
	Kind      Kind   `json:"kind"`
	// Action is a word such as created, ran, allowed or denied.
	Action string `json:"action"`
	// Subject and Detail may be a sandbox's text, and never hold a secret's value.
	Subject string `json:"subject,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// Count is how many like requests, or lost or expired records, this one stands for.
	Count int64  `json:"count,omitempty"`
	Hash  string `json:"hash"`
}

// Kind says what a record is about.
type Kind string

// The kinds.
const (
	Lifecycle Kind = "lifecycle"
	Kit       Kind = "kit"
	Consent   Kind = "consent"
	Policy    Kind = "policy"
	Setting   Kind = "setting"
	Secret    Kind = "secret"
	Command   Kind = "command"
	Request   Kind = "request"
	Approval  Kind = "approval"
	// Tool is a call in a session, and MCP one through the gateway.
	Tool Kind = "tool"
	MCP  Kind = "mcp"
	// Data is a change of snapshots, artifacts, templates, memory or buckets.
	Data Kind = "data"
	// Audit is what the timeline says of itself: a loss, a crash, an expiry.
	Audit Kind = "audit"
)

// Verdict is what a check of the chain found.
type Verdict struct {
	Intact  bool  `json:"intact"`
	Records int64 `json:"records"`
	// Head is the last record's hash.
	Head     string   `json:"head"`
	Problems []string `json:"problems"`
}
