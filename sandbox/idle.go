package sandbox

import (
	"context"
	"slices"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// Idle reports whether the sandbox is running, answers, has finished its
// foreground startup commands, and has no process of [Sandbox.StartProcess] left.
func (s *Sandbox) Idle(ctx context.Context) bool {
	guest, booted := s.link.current()
	if !booted {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, guestTimeout)
	defer cancel()
	if status, err := guest.StartupStatus(ctx, 0); err != nil || !status.Done {
		return false
	}
	processes, err := guest.Processes(ctx)
	return err == nil && !slices.ContainsFunc(processes, func(p protocol.ProcessInfo) bool { return !p.Exited })
}
