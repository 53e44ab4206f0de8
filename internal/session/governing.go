package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"
)

// claudeTimeout is what Claude gives a command for which the model names no time.
const claudeTimeout = 2 * time.Minute

// Governor is a [Host] that has rules of its own, and keeps a record. A session waits for each call.
type Governor interface {
	// JudgeCommand returns why a script must not run, or else for how long it may; zero is no limit.
	JudgeCommand(session, script string) (denial string, limit time.Duration)
	// Called and Answered are told of a tool call and of a confirmation, once it is stored.
	Called(session string, call Event)
	Answered(ctx context.Context, session string, answer Input)
}

// judgeCall applies the host's rules to a call of bash, and returns the arguments with which it may run.
func (d *draft) judgeCall(arguments json.RawMessage) (allowed json.RawMessage, denial string) {
	if d.governor == nil {
		return arguments, ""
	}
	// A map, since a struct would also take "Command", which Claude does not run.
	var input map[string]json.RawMessage
	var script string
	if json.Unmarshal(arguments, &input) != nil || json.Unmarshal(input["command"], &script) != nil {
		return nil, "The call has no command."
	}
	denial, limit := d.governor.JudgeCommand(d.id, script)
	if denial != "" {
		return nil, "sbx refused this command: " + denial + ". Tell the user; do not look for a way round the rule."
	} else if limit == 0 {
		return arguments, ""
	}
	var wanted float64
	if json.Unmarshal(input["timeout"], &wanted) != nil || wanted < 1 {
		wanted = float64(claudeTimeout.Milliseconds())
	}
	input["timeout"] = marshal(int64(min(wanted, float64(limit.Milliseconds()))))
	delete(input, "run_in_background")
	return marshal(input), ""
}

func (t tool) isBash() bool { return t.kind == toolUse && t.name == "bash" }

// Question is a tool call that waits for a user.tool_confirmation.
type Question struct {
	Session, Event string
	Since          time.Time
}

func (s *state) questions(id string) (waiting []Question) {
	if t := s.Turn; t != nil && !t.Interrupted && !t.Over {
		for _, c := range t.Calls {
			if c.Policy == Ask {
				waiting = append(waiting, Question{id, c.Event, cmp.Or(c.Since, s.UpdatedAt)})
			}
		}
	}
	return waiting
}

// inUse includes every session that has a turn, since its worker holds it.
func (e *Engine) inUse() []*live {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.loaded))
}

// Questions lists the calls that wait, in every session. It reads no disk.
func (e *Engine) Questions() (waiting []Question) {
	for _, l := range e.inUse() {
		l.look(func(s *state) { waiting = append(waiting, s.questions(l.id)...) })
	}
	return waiting
}

// Call returns the event that a question is about.
func (e *Engine) Call(ctx context.Context, q Question) (call Event, err error) {
	position, _ := positionOf(q.Session, q.Event)
	events, _, err := e.Events(ctx, q.Session, Query{After: position - 1, Limit: 1})
	if err != nil || len(events) == 0 {
		return call, cmp.Or(err, ErrNotFound)
	}
	return call, json.Unmarshal(events[0].Body, &call)
}

// InterruptAll denies the calls that wait, interrupts every turn and drops the messages behind it.
func (e *Engine) InterruptAll(ctx context.Context, denial string) (failed error) {
	for _, l := range e.inUse() {
		var inputs []Input
		err := e.change(ctx, l.id, func(d *draft) error {
			if d.Turn == nil {
				return errTurnGone
			}
			for _, q := range d.questions(l.id) {
				inputs = append(inputs, Input{Type: UserConfirmation, ToolUseID: q.Event, Result: "deny", DenyMessage: denial})
			}
			for _, input := range append(inputs, Input{Type: UserInterrupt}) {
				d.emit(Event{Input: input})
				d.take(input)
			}
			return nil
		})
		if err == nil {
			e.noteAnswers(ctx, l.id, inputs)
		} else if !gone(err) {
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

func (e *Engine) noteAnswers(ctx context.Context, id string, inputs []Input) {
	for _, input := range inputs {
		if e.governor != nil && input.Type == UserConfirmation {
			e.governor.Answered(ctx, id, input)
		}
	}
}

func (d *draft) noteCalls() {
	for _, call := range d.called {
		d.governor.Called(d.id, call)
	}
}
