package managed

import (
	"context"
	"errors"
	"time"

	"github.com/sbx/sbx/internal/commandrule"
	"github.com/sbx/sbx/internal/session"
)

// Governor has the command rules and the timeline. It knows a session by its sandbox's name.
type Governor interface {
	CommandRules(sandbox string) commandrule.Set
	ToolCalled(sandbox, sessionID string, call session.Event)
	ToolAnswered(ctx context.Context, sandbox, sessionID string, answer session.Input)
}

// governedHost is the [session.Governor].
type governedHost struct{ turnHost }

func (s *Service) engineHost() session.Host {
	if s.host.Governor == nil {
		return turnHost{s}
	}
	return governedHost{turnHost{s}}
}

func (h governedHost) Prepare(ctx context.Context, id string, message []session.Block) (session.Setup, error) {
	setup, err := h.turnHost.Prepare(ctx, id, message)
	rules := h.host.Governor.CommandRules(SandboxName(id))
	if adapter := session.AdapterFor(setup.Command); adapter != session.Claude && !rules.IsEmpty() {
		setup.Warning = "the command rules do not bind this turn: the " + string(adapter) + " adapter cannot enforce them; only claude's can"
	}
	for _, rule := range rules.Rules {
		setup.Config.TimedCommands = setup.Config.TimedCommands || rule.Timeout > 0
	}
	return setup, err
}

func (h governedHost) JudgeCommand(id, script string) (denial string, limit time.Duration) {
	decision := h.host.Governor.CommandRules(SandboxName(id)).JudgeScript(script)
	if !decision.Allowed {
		return decision.Reason, 0
	}
	return "", decision.Timeout
}

func (h governedHost) Called(id string, call session.Event) {
	h.host.Governor.ToolCalled(SandboxName(id), id, call)
}

func (h governedHost) Answered(ctx context.Context, id string, answer session.Input) {
	h.host.Governor.ToolAnswered(ctx, SandboxName(id), id, answer)
}

// ToolQuestion is a call that waits for approval.
type ToolQuestion struct {
	session.Question
	Sandbox string
}

// ToolQuestions lists those of every session. It reads no disk.
func (s *Service) ToolQuestions() (waiting []ToolQuestion) {
	for _, q := range s.engine.Questions() {
		waiting = append(waiting, ToolQuestion{q, SandboxName(q.Session)})
	}
	return waiting
}

// ToolCall returns the event that a question is about.
func (s *Service) ToolCall(ctx context.Context, q ToolQuestion) (session.Event, error) {
	return s.engine.Call(ctx, q.Question)
}

// AnswerTool allows a call, unless there is a denial to tell the agent.
func (s *Service) AnswerTool(ctx context.Context, q ToolQuestion, denial string) error {
	answer := session.Input{Type: session.UserConfirmation, ToolUseID: q.Event, Result: "allow"}
	if denial != "" {
		answer.Result, answer.DenyMessage = "deny", denial
	}
	_, err := s.engine.Send(ctx, q.Session, []session.Input{answer})
	return err
}

// Halt pauses the deployments, whose runs are not tried again, and then interrupts every session.
func (s *Service) Halt(ctx context.Context, denial string) (paused []string, failed error) {
	all, failed := s.deployments().all(ctx, "")
	for _, d := range all {
		if d.isArchived() {
			continue
		}
		_, err := s.deployments().change(ctx, d.ID, func(d *storedDeployment) error {
			if d.HaltedAt = s.scheduler.clock.Now(); d.PausedReason == nil && d.Schedule != nil && !d.isArchived() {
				d.pause(PausedReason{Type: "manual"})
				paused = append(paused, d.ID)
			}
			return nil
		})
		failed = errors.Join(failed, err)
	}
	return paused, errors.Join(failed, s.engine.InterruptAll(ctx, denial))
}

// wasHalted reports whether the stop button was pressed during a run.
func (sc *scheduler) wasHalted(run *storedRun) bool {
	d, err := sc.deployments().get(sc.lifetime, run.DeploymentID)
	return err == nil && !d.HaltedAt.IsZero() && !d.HaltedAt.Before(run.Attempts[0].StartedAt)
}
