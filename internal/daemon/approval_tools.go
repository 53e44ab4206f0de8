package daemon

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/commandrule"
	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/session"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/timeline"
)

// usedService is nil in a home that has never had an agent.
func (d *daemon) usedService() (*managed.Service, error) {
	if _, err := os.Stat(d.home.AgentsFolder()); errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return d.openService()
}

func (d *daemon) toolQuestions(ctx context.Context) (all []queued, err error) {
	service, err := d.usedService()
	if service == nil {
		return nil, err
	}
	limit, counts := setting(d, (*settings.Settings).Limit, settings.ApprovalToolTimeout), map[string]int{}
	for _, q := range service.ToolQuestions() {
		e, missing := d.sandboxes.find(q.Sandbox)
		if counts[q.Session]++; missing != nil || counts[q.Session] > maxApprovals {
			continue
		}
		call, failed := service.ToolCall(ctx, q)
		if failed != nil {
			err = failed
			continue
		}
		var arguments bytes.Buffer
		_ = json.Indent(&arguments, call.Arguments, "", "  ") // it has been parsed
		approval := d.toolApproval(q.Sandbox, q.Session, q.Event)
		approval.ID, approval.Sandbox = fmt.Sprintf("%.6x", sha256.Sum256([]byte(approval.Subject))), e.name
		approval.Title, approval.Detail = toolTitle(call), arguments.String()
		all = append(all, queued{dated(approval, q.Since, limit), func(ctx context.Context, denial string) error {
			err := service.AnswerTool(ctx, q, denial)
			if errors.As(err, new(*session.Refusal)) || errors.Is(err, session.ErrNotFound) {
				return errNoApproval(approval.ID)
			}
			return err
		}})
	}
	return all, err
}

func (d *daemon) toolApproval(sandbox, sessionID, event string) api.Approval {
	e, _ := d.sandboxes.find(sandbox)
	return api.Approval{Kind: api.ApprovalTool, SandboxID: e.scopeID(), Subject: sessionID + " " + event}
}

func toolName(call session.Event) string {
	return fmt.Sprintf("%.200s", strings.TrimSpace(call.MCPServerName+" "+call.Name))
}

// toolTarget is what a call is about, without what it would write there.
func toolTarget(call session.Event) string {
	const longest = 500
	var arguments map[string]any
	_ = json.Unmarshal(call.Arguments, &arguments) // anything else has no target
	for _, name := range []string{"command", "file_path", "url", "pattern"} {
		if text, ok := arguments[name].(string); ok && len(text) > longest {
			return strings.ToValidUTF8(text[:longest], "") + "…"
		} else if ok {
			return text
		}
	}
	return ""
}

func toolTitle(call session.Event) string {
	return strings.TrimSuffix("Use "+toolName(call)+": "+toolTarget(call), ": ")
}

func (d *daemon) expireToolCalls(ctx context.Context) {
	d.service.mu.Lock()
	service := d.service.service
	d.service.mu.Unlock()
	limit := setting(d, (*settings.Settings).Limit, settings.ApprovalToolTimeout)
	if service == nil || limit == 0 {
		return
	}
	for _, q := range service.ToolQuestions() {
		if time.Since(q.Since) >= limit {
			_ = service.AnswerTool(ctx, q, unanswered) // the next look finds it if it still waits
		}
	}
}

// sessionGovernor is [managed.Governor].
type sessionGovernor struct{ *daemon }

func (d sessionGovernor) CommandRules(sandbox string) commandrule.Set {
	e, _ := d.sandboxes.find(sandbox) // without it, the rules for all still apply
	return d.commandRules(e)
}

func (d sessionGovernor) ToolCalled(sandbox, sessionID string, call session.Event) {
	ctx, action := asActor(d.lifetime, "sandbox"), "called"
	if call.EvaluatedPermission == "deny" {
		action = "denied"
	}
	e, _ := d.sandboxes.find(sandbox)
	d.audited(ctx, e, timeline.Record{Kind: timeline.Tool, Action: action, Subject: toolName(call), Detail: toolTarget(call)})
	if call.EvaluatedPermission == string(session.Ask) {
		d.auditApproval(ctx, d.toolApproval(sandbox, sessionID, call.ID), "asked", toolTitle(call))
	}
}

func (d sessionGovernor) ToolAnswered(ctx context.Context, sandbox, sessionID string, answer session.Input) {
	action := "denied"
	if answer.Result == "allow" {
		action = "allowed"
	}
	d.auditApproval(ctx, d.toolApproval(sandbox, sessionID, answer.ToolUseID), action, answer.DenyMessage)
}
