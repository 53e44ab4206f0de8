package sandbox

import (
	"context"
	"errors"
)

// ProcessState describes a process whose exit code nobody has collected.
type ProcessState struct {
	ID                         string
	Terminal, Attached, Exited bool
}

// Labelled lists the processes that have a label, oldest first. It starts
// nothing: a stopped sandbox has none.
func (s *Sandbox) Labelled(ctx context.Context, label string) ([]ProcessState, error) {
	guest, err := s.connected(ctx)
	if errors.Is(err, ErrStopped) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	processes, err := guest.Processes(ctx)
	var states []ProcessState
	for _, p := range processes {
		if p.Label == label {
			states = append(states, ProcessState{ID: p.ID, Terminal: p.TTY, Attached: p.Attached, Exited: p.Exited})
		}
	}
	return states, err
}

// StopProcess asks a process and all that it started to end, kills them after a
// few seconds, and discards its output. It starts nothing.
func (s *Sandbox) StopProcess(ctx context.Context, id string) error {
	guest, err := s.connected(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	return guest.Stop(ctx, id)
}
