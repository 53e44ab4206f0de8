package daemon

import (
	"context"
	"fmt"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
)

// maxSubject bounds an approval's text, which the sandbox chooses.
const maxSubject = 1024

// egressQuestion asks about a host or, if request is set, one request to it.
type egressQuestion struct {
	target  policy.Target
	pattern policy.Pattern
	request *policy.Request
}

// askAboutEgress queues a refusal. Where the rules allow some of a host's
// requests, it asks about this one alone, so that a yes does not undo them.
func (d *daemon) askAboutEgress(record proxy.Record) {
	e, err := d.sandboxes.find(record.SandboxID)
	if err != nil || d.halts.check(e) != nil {
		return
	}
	kind, subject := api.ApprovalNetwork, policy.Target{Host: record.Host, Port: record.Port}.String()
	waits := func() bool {
		asked := parseEgressQuestion(kind, subject)
		return asked != nil && asked.open(e)
	}
	if !waits() {
		kind, subject = api.ApprovalHTTP, record.Method+" "+subject+" "+record.Path
		if record.Method == "" || len(subject) > maxSubject || !waits() {
			return
		}
	}
	if isNew, err := d.approvals.add(d.lifetime, e.id, kind, subject); isNew {
		d.auditApproval(asActor(d.lifetime, "sandbox"), api.Approval{Kind: kind, SandboxID: e.id, Subject: subject}, "asked", "")
	} else if err != nil && d.lifetime.Err() == nil {
		d.log.Warn("cannot queue an approval", "sandbox", e.name, "error", err)
	}
}

// parseEgressQuestion returns nil unless a rule can answer the question.
func parseEgressQuestion(kind, subject string) question {
	var q egressQuestion
	if kind == api.ApprovalHTTP {
		q.request = &policy.Request{}
		q.request.Method, subject, _ = strings.Cut(subject, " ")
		subject, q.request.Path, _ = strings.Cut(subject, " ")
	}
	var err error
	if q.target, err = policy.ParseTarget(subject, 0); err != nil {
		return nil
	}
	if q.pattern, err = policy.ParsePattern(q.target.String()); err != nil || q.rule(nil).Check() != nil {
		return nil
	}
	return q
}

func (q egressQuestion) rule(e *entry) store.Rule {
	var match api.HTTPMatch
	if q.request != nil {
		match.Methods, match.Path = q.request.Scope()
	}
	rule := newRule(policy.Allow, []policy.Pattern{q.pattern}, match, e)
	rule.Approved = true
	return rule
}

func (q egressQuestion) open(e *entry) bool {
	rules, err := e.policy()
	switch {
	case err != nil:
		return true
	case q.request != nil:
		return rules.DecideRequest(q.target, *q.request).Kind == policy.KindUnmatched
	}
	return rules.Decide(q.target).Kind == policy.KindUnmatched
}

// describe tells what a yes would open, which can be more than what was tried.
func (q egressQuestion) describe(e *entry) (title, detail string) {
	title, detail = "Connect to "+q.target.String(), "Allows this host and port for this sandbox"
	if rule := q.rule(e); rule.IsHTTP() {
		title = fmt.Sprintf("Send %s to %s%s", q.request.Method, q.target, q.request.Path)
		detail = fmt.Sprintf("Allows %s %s there, with any query, for this sandbox", strings.Join(rule.Methods, ","), rule.Path)
	}
	if q.pattern.NamesNonPublic() {
		detail = "NOT A PUBLIC HOST: your machine or its network. " + detail
	}
	return title, detail
}

func (q egressQuestion) allow(ctx context.Context, d *daemon, e *entry) (*policy.Rule, error) {
	added, err := d.storeRule(ctx, q.rule(e))
	return &added.Rule, err
}
