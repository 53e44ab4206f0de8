package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sbx/sbx/internal/timeline"
)

// Audit gives receive the timeline's records, oldest first. With follow it goes on until ctx ends.
func (c *Client) Audit(ctx context.Context, q timeline.Query, follow bool, receive func(timeline.Record) error) error {
	return readFeed(ctx, c, "/v1/audit", url.Values{
		"sandbox": {q.Sandbox}, "since": {q.Since.UTC().Format(time.RFC3339Nano)}, "after": {strconv.FormatInt(q.After, 10)},
		"tail": {strconv.Itoa(q.Tail)}, "follow": {strconv.FormatBool(follow)},
	}, receive)
}

// VerifyAudit checks the chain and, unless head is empty, that it still holds the record with that hash.
func (c *Client) VerifyAudit(ctx context.Context, head string) (timeline.Verdict, error) {
	return call[timeline.Verdict](ctx, c, http.MethodPost, "/v1/audit/verify?"+url.Values{"head": {head}}.Encode(), nil)
}
