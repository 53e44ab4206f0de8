// Package chat takes a session through its turns, for `sbx chat`.
package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
)

const (
	// A daemon may take this long to come back.
	patience, retryPause = time.Minute, 300 * time.Millisecond

	customCall = "agent.custom_tool_use"
)

// ErrUndecided is what a Decide returns to leave a call waiting.
var ErrUndecided = errors.New("tool calls are waiting for approval")

// ErrEnded says that a session takes no more turns.
var ErrEnded = errors.New("the session has ended")

// Conversation follows one session.
type Conversation struct {
	Client  *api.Client
	Session string
	// Answer gets what the agent says, and Note a line on what else happens. Both are untrusted.
	Answer io.Writer
	Note   func(format string, args ...any)
	// Decide says whether a call may go ahead.
	Decide func(ctx context.Context, call api.SessionEvent) (bool, error)

	last string
	// open holds the calls that lack an answer, and blocking those that the turn has stopped for.
	open     map[string]api.SessionEvent
	blocking []string
	busy     bool
	// awaited is the message whose turn has not begun, so that an earlier stop is not taken for its end.
	awaited string
	failure error
	midLine bool
}

// CatchUp reads the history of a session that has one, and shows none of it.
func (c *Conversation) CatchUp(ctx context.Context) error {
	events, err := c.Client.SessionEvents(ctx, c.Session)
	for _, event := range events {
		c.track(event)
	}
	return err
}

// Busy reports whether a turn is under way, or waits for an answer.
func (c *Conversation) Busy() bool { return c.busy }

// Waiting returns the calls that the turn has stopped for.
func (c *Conversation) Waiting() (calls []api.SessionEvent) {
	for _, id := range c.blocking {
		if call, open := c.open[id]; open {
			calls = append(calls, call)
		}
	}
	return calls
}

// Describe words a call in one untrusted line.
func Describe(call api.SessionEvent) string {
	return strings.TrimPrefix(call.MCPServerName+"/", "/") + call.Name + " " + string(call.Input)
}

// Say starts a turn.
func (c *Conversation) Say(ctx context.Context, text string) error {
	sent, err := c.Client.SendSessionEvents(ctx, c.Session, map[string]any{"type": "user.message", "content": textContent(text)})
	if len(sent) > 0 {
		c.awaited, c.busy, c.failure = sent[0].ID, true, nil
	}
	return err
}

// Interrupt asks for the turn to end. Finish then waits for that.
func (c *Conversation) Interrupt(ctx context.Context) error {
	c.blocking = nil
	clear(c.open)
	_, err := c.Client.SendSessionEvents(ctx, c.Session, map[string]any{"type": "user.interrupt"})
	return err
}

// Finish follows the turn to its end, and returns the error that it ended in.
func (c *Conversation) Finish(ctx context.Context) error {
	defer func() { _ = c.endLine() }() // a failure to write has shown already
	for heard := time.Now(); c.busy; {
		if err := c.answerCalls(ctx); err != nil {
			return err
		}
		var writeErr error
		began := time.Now()
		err := c.Client.FollowSession(ctx, c.Session, cmp.Or(c.last, "0"), func(event api.SessionEvent) bool {
			c.track(event)
			writeErr, heard = c.show(event), time.Now()
			return writeErr == nil && c.busy && len(c.Waiting()) == 0
		})
		if _, refused := errors.AsType[*api.Error](err); err == nil || refused || ctx.Err() != nil {
			if err = cmp.Or(err, writeErr); err != nil {
				return err
			}
			continue
		}
		if errors.Is(err, io.ErrUnexpectedEOF) && time.Since(began) > time.Second { // the stream was only quiet
			heard = time.Now()
		} else if time.Since(heard) > patience {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(retryPause):
		}
	}
	return c.failure
}

func (c *Conversation) track(event api.SessionEvent) {
	if c.last = event.ID; c.open == nil {
		c.open = map[string]api.SessionEvent{}
	}
	if event.ID == c.awaited {
		c.awaited = ""
	}
	switch event.Type {
	case "agent.tool_use", "agent.mcp_tool_use", customCall:
		if event.EvaluatedPermission == "ask" || event.Type == customCall {
			c.open[event.ID] = event
		}
	case "user.tool_confirmation":
		if call := c.open[event.ToolUseID]; call.Type == customCall { // allowed by another client, it still needs a result
			call.EvaluatedPermission = "allow"
			c.open[call.ID] = call
		} else {
			delete(c.open, event.ToolUseID)
		}
	case "user.custom_tool_result":
		delete(c.open, event.CustomToolUseID)
	case "user.interrupt":
		clear(c.open)
	case "user.message":
		c.busy = true
	case "session.status_running":
		c.busy, c.blocking, c.failure = true, nil, nil
	case "session.error":
		if event.Error.RetryStatus.Type != "retrying" {
			c.failure = errors.New(event.Error.Message)
		}
	case "session.status_idle":
		reason := event.StopReason.Type
		c.busy, c.blocking = reason == "requires_action" || c.awaited != "", event.StopReason.EventIDs
		if !c.busy && reason != "end_turn" {
			c.failure = cmp.Or(c.failure, fmt.Errorf("the turn stopped early: %s", reason))
		}
	case "session.status_terminated", "session.deleted":
		c.busy, c.blocking, c.failure = false, nil, cmp.Or(c.failure, ErrEnded)
	}
}

func (c *Conversation) show(event api.SessionEvent) error {
	if event.Type == "agent.message" {
		for _, block := range event.Content {
			if block.Text == "" {
				continue
			}
			if _, err := io.WriteString(c.Answer, block.Text); err != nil {
				return err
			}
			c.midLine = !strings.HasSuffix(block.Text, "\n")
		}
		return nil
	}
	err := c.endLine()
	if strings.HasSuffix(event.Type, "tool_use") && event.EvaluatedPermission != "ask" {
		c.Note("> %.200s", Describe(event))
	} else if event.Type == "session.error" && event.Error.RetryStatus.Type == "retrying" {
		c.Note("Warning: %s", event.Error.Message)
	}
	return err
}

func (c *Conversation) endLine() (err error) {
	if c.midLine {
		_, err = io.WriteString(c.Answer, "\n")
	}
	c.midLine = false
	return err
}

// answerCalls answers custom tools first, so that only approvals can be left waiting.
func (c *Conversation) answerCalls(ctx context.Context) error {
	const noTools = "sbx chat runs no custom tools"
	calls := c.Waiting()
	slices.SortStableFunc(calls, func(a, b api.SessionEvent) int { return cmp.Compare(a.Type, b.Type) })
	for _, call := range calls {
		answer := map[string]any{"type": "user.tool_confirmation", "tool_use_id": call.ID, "result": "deny"}
		if call.Type == customCall && call.EvaluatedPermission == "ask" {
			answer["deny_message"] = noTools
		} else if call.Type == customCall {
			answer = map[string]any{"type": "user.custom_tool_result", "custom_tool_use_id": call.ID, "is_error": true, "content": textContent(noTools)}
		} else if allowed, err := c.Decide(ctx, call); err != nil {
			return err
		} else if allowed {
			answer["result"] = "allow"
		}
		if _, err := c.Client.SendSessionEvents(ctx, c.Session, answer); err != nil {
			return err
		}
		delete(c.open, call.ID)
	}
	return nil
}

func textContent(text string) []map[string]string {
	return []map[string]string{{"type": "text", "text": text}}
}
