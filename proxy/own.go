package proxy

import (
	"context"
	"errors"
	"net/http"

	"github.com/sbx/sbx/policy"
)

// Check returns the decision for a connection to t, or for r.
func (g *Gateway) Check(ctx context.Context, t policy.Target, r *policy.Request) policy.Decision {
	var record Record
	if _, why := g.findRoute(ctx, &clientConn{}, t, &record); why != nil && why.denial != nil {
		return *why.denial
	}
	return policy.Decision{Allowed: record.Allowed, Reason: record.Reason}
}

// RoundTrip makes an https request of the daemon's own.
func (g *Gateway) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.ErrUnsupported }
