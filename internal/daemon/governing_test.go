package daemon

import (
	"context"
	"log/slog"
	"net/http"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/policy"
)

func TestOnlyAnAnswerInTimeAllows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &daemon{settings: settings.NewWatcher(filepath.Join(t.TempDir(), "none.json")), log: slog.New(slog.DiscardHandler)}
		for name, end := range map[string]func(queued, context.CancelFunc){
			"allowed":   func(q queued, _ context.CancelFunc) { _ = q.settle(t.Context(), "") },
			"dismissed": func(q queued, _ context.CancelFunc) { _ = q.settle(t.Context(), dismissed) },
			"expired":   func(q queued, _ context.CancelFunc) { time.Sleep(time.Until(q.ExpiresAt)) },
			"withdrawn": func(_ queued, cancel context.CancelFunc) { cancel() },
			"halted":    func(queued, context.CancelFunc) { d.halts.calm.Swap(newCalm()).end() },
		} {
			ctx, cancel := context.WithCancel(t.Context())
			answer := make(chan bool, 1)
			go func() { answer <- d.ask(ctx, nil, api.Approval{Kind: api.ApprovalMCP}) }()
			synctest.Wait()
			q := d.askedQuestions(ctx)[0]
			if d.mayAnswer(asKey(ctx, "ci"), q) {
				t.Error("a key may answer an MCP call")
			}
			end(q, cancel)
			if synctest.Wait(); len(answer) == 0 || <-answer != (name == "allowed") || q.settle(ctx, "") == nil {
				t.Errorf("%s: the answer is missing or wrong, or can be given again", name)
			}
			cancel()
		}
	})
}

func TestQueueIsBoundedForEachKind(t *testing.T) {
	var q askers
	for range maxApprovals {
		q.add(&asker{Approval: api.Approval{Kind: api.ApprovalMCP}})
	}
	if q.add(&asker{Approval: api.Approval{Kind: api.ApprovalMCP}}) || !q.add(&asker{Approval: api.Approval{Kind: api.ApprovalBucket}}) {
		t.Error("the wrong question found room")
	}
}

func TestKeyOnlyNarrowsCommandRules(t *testing.T) {
	k := serveKey(t)
	owners, err := k.AddCommandRule(t.Context(), api.CommandRuleRequest{Effect: policy.Deny, Pattern: "git  push"})
	if err != nil {
		t.Fatal(err)
	}
	k.expect("DELETE /v1/policy/commands?id="+owners.ID, "", http.StatusForbidden, "owner's command rule")
	k.expect("POST /v1/policy/commands", `{"effect": "allow", "pattern": "*"}`, http.StatusForbidden, "allows a command")
	k.expect("POST /v1/policy/commands", `{"effect": "deny", "pattern": " "}`, http.StatusBadRequest, "empty")
	k.expect("POST /v1/policy/commands", `{"effect": "deny", "pattern": "git push"}`, http.StatusOK, `"source":"api"`)
	listed, err := k.Policy(t.Context(), "")
	if err != nil || len(listed.Commands) != 2 {
		t.Fatal(listed, err)
	}
	k.expect("DELETE /v1/policy/commands?id="+listed.Commands[1].ID, "", http.StatusOK, "git push")
	k.expect("POST /v1/policy/commands/checks", `{"script": "make && git push"}`, http.StatusOK, `"allowed":false`)
	k.expect("GET /v1/audit", "", http.StatusOK, `"subject":"rule `+owners.ID)
	k.expect("POST /v1/stop-all", "", http.StatusOK, `"stopped":[]`)
}
