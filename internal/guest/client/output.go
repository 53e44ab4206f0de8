package client

import (
	"context"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// StartupOutput acknowledges the output before end, and waits a while for more.
func (c *Client) StartupOutput(ctx context.Context, end uint64) (protocol.StartupOutput, error) {
	return call[protocol.StartupOutput](ctx, c, protocol.CallStartupOutput, end)
}
