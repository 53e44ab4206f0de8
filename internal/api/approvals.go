package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/sbx/sbx/policy"
)

// The kinds of an [Approval].
const (
	// ApprovalNetwork has the subject "HOST:PORT".
	ApprovalNetwork = "network"
	// ApprovalHTTP has the subject "METHOD HOST:PORT PATH". It is for a host
	// of which the rules allow only some requests.
	ApprovalHTTP = "http"
	// ApprovalTool is a call in a session, with the subject "SESSION EVENT".
	ApprovalTool = "tool"
	// ApprovalMCP is a call through the gateway, with the subject "SERVER TOOL".
	ApprovalMCP = "mcp"
	// ApprovalMemory has the subject "STORE CHANGE", with the ID of a pending change.
	ApprovalMemory = "memory"
	// ApprovalBucket is a write by `sbx sync`, with the bucket's location as its subject.
	ApprovalBucket = "bucket"
)

// The answers to an [Approval].
const (
	OptionAllow   = "allow"
	OptionDismiss = "dismiss"
)

// Approval is something that waits for an answer, or was refused for want of a rule.
type Approval struct {
	ID        string    `json:"id"`
	Kind      string    `json:"kind"`
	SandboxID string    `json:"sandbox_id"`
	Sandbox   string    `json:"sandbox"`
	Subject   string    `json:"subject"`
	Title     string    `json:"title"`
	Detail    string    `json:"detail"`
	Options   []string  `json:"options"`
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt, if set, is when no answer becomes a denial.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// IsEgress reports whether it is about a request that has already been refused.
func (a Approval) IsEgress() bool {
	return a.Kind != ApprovalTool && a.Kind != ApprovalMCP && a.Kind != ApprovalMemory && a.Kind != ApprovalBucket
}

// ApprovalResponse picks one of an approval's options.
type ApprovalResponse struct {
	Option string `json:"option"`
}

// ApprovalResult is an answered approval, with the rule that it made, if any.
type ApprovalResult struct {
	Approval Approval     `json:"approval"`
	Rule     *policy.Rule `json:"rule,omitempty"`
}

// Approvals lists what waits for an answer, oldest first.
func (c *Client) Approvals(ctx context.Context) ([]Approval, error) {
	return call[[]Approval](ctx, c, http.MethodGet, "/v1/policy/approvals", nil)
}

// Approval returns one approval.
func (c *Client) Approval(ctx context.Context, id string) (Approval, error) {
	return call[Approval](ctx, c, http.MethodGet, "/v1/policy/approval?id="+url.QueryEscape(id), nil)
}

// Respond answers an approval, which then leaves the queue.
func (c *Client) Respond(ctx context.Context, id, option string) (ApprovalResult, error) {
	return call[ApprovalResult](ctx, c, http.MethodPost, "/v1/policy/approval?id="+url.QueryEscape(id), ApprovalResponse{option})
}

// BucketWrite is what `sbx sync` would do to one bucket.
type BucketWrite struct {
	Changes int    `json:"changes"`
	Detail  string `json:"detail"`
}

// BucketVerdict answers a [BucketWrite].
type BucketVerdict struct {
	Allowed bool `json:"allowed"`
}

// AskBucketWrite waits in the queue, for the bucket that is mounted at path.
func (c *Client) AskBucketWrite(ctx context.Context, name, path string, write BucketWrite) (BucketVerdict, error) {
	return call[BucketVerdict](ctx, c, http.MethodPost, sandboxPath(name)+"/bucket-write?path="+url.QueryEscape(path), write)
}
