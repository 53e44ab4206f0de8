package client

import (
	"context"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// Stop ends a process and all that it started, within [protocol.StopGrace], and
// discards its output. It may wrap [ErrNoProcess].
func (c *Client) Stop(ctx context.Context, id string) error {
	_, err := call[nothing](ctx, c, protocol.CallStop, id)
	return err
}
