//go:build !linux

package handover

import (
	"context"
	"net"
)

// Receiver takes nothing where sandboxes run on another kernel.
type Receiver struct{ Serve func(net.Conn) }

// Receive refuses the guest, which then copies the bytes itself.
func (r *Receiver) Receive(_ context.Context, guest net.Conn) { _ = guest.Close() }
