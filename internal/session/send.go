package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

const (
	// MaxQueue bounds the messages that wait for their turn.
	MaxQueue = 100
	// MaxHistoryBytes bounds a session's events, so that no agent fills the disk.
	MaxHistoryBytes = 1 << 30
)

// Refusal says why a session cannot take an event now.
type Refusal struct {
	// Index is the event's among those sent.
	Index  int
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

// Send stores a client's events and acts on them: on all, or after a [Refusal]
// on none. The caller has checked their form.
func (e *Engine) Send(ctx context.Context, id string, inputs []Input) (accepted []Stored, err error) {
	err = e.change(ctx, id, func(d *draft) error {
		for i, input := range inputs {
			accepted = append(accepted, d.emit(Event{Input: input}))
			if reason := d.take(input); reason != "" {
				return &Refusal{i, reason}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	e.noteAnswers(ctx, id, inputs)
	return accepted, nil
}

// take acts on the event that was emitted last.
func (d *draft) take(input Input) (refusal string) {
	if d.Status == Terminated {
		return "the session has ended; start another"
	}
	switch input.Type {
	case UserInterrupt:
		d.Queue = nil
		d.interrupt()
	case UserMessage:
		switch {
		case d.Turn.parked():
			return fmt.Sprintf("the turn waits for answers to %s; send those, or user.interrupt", strings.Join(d.Turn.unanswered(), ", "))
		case len(d.Queue) >= MaxQueue:
			return fmt.Sprintf("the limit of %d messages already wait for their turn", MaxQueue)
		case d.Bytes > MaxHistoryBytes:
			return historyFull
		}
		d.Queue = append(d.Queue, d.Events)
		d.beginTurn() // for an interrupt in the same request to find
	default:
		return d.answer(input)
	}
	return ""
}

var historyFull = fmt.Sprintf("the session's events have reached the limit of %d GiB; start another session", MaxHistoryBytes>>30)

func (d *draft) answer(input Input) (refusal string) {
	id, at := input.ToolUseID+input.CustomToolUseID, -1
	if d.Turn != nil && !d.Turn.Interrupted && !d.Turn.Over {
		at = slices.IndexFunc(d.Turn.Calls, func(c *call) bool { return c.Event == id })
	}
	if at < 0 {
		return fmt.Sprintf("%.100q is not a tool call that waits; the last session.status_idle lists those", id)
	}
	switch c, confirms := d.Turn.Calls[at], input.Type == UserConfirmation; {
	case !c.lacksAnswer():
		return id + " needs no further answer"
	case confirms && c.Policy != Ask:
		return id + " waits for " + UserCustomResult
	case !confirms && c.Policy == Ask:
		return id + " waits for " + UserConfirmation
	case !confirms:
		c.Result = &result{input.Content, input.IsError != nil && *input.IsError}
	case input.Result == "allow":
		c.Policy, c.Once = Allow, true
	default:
		c.Policy, c.Denial = Off, input.DenyMessage
	}
	return ""
}

func (d *draft) interrupt() {
	if t := d.Turn; t != nil && !t.Interrupted && !t.Over {
		if t.Interrupted = true; t.Adapter == Claude {
			interruptClaude(d)
		}
	}
}
