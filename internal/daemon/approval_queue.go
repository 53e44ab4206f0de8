package daemon

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/timeline"
)

const (
	approvalCheckEvery = time.Second
	unanswered         = "nobody answered in time"
	dismissed          = "the user did not allow it"
)

// queued is an approval of any kind. Each is kept where its work is, so the queue cannot drift from that.
type queued struct {
	api.Approval
	// settle allows it, unless there is a denial. It is nil for a question about the network.
	settle func(ctx context.Context, denial string) error
}

// dated completes an approval. A limit of zero is none.
func dated(a api.Approval, since time.Time, limit time.Duration) api.Approval {
	a.Options, a.CreatedAt = []string{api.OptionAllow, api.OptionDismiss}, since.UTC().Truncate(time.Second)
	if limit > 0 {
		a.ExpiresAt = since.Add(limit).UTC().Truncate(time.Second)
	}
	return a
}

// queue lists what waits and the caller may see, oldest first.
func (d *daemon) queue(ctx context.Context) ([]queued, error) {
	refusals, err := d.pendingApprovals(ctx)
	if err != nil {
		return nil, err
	}
	var all []queued
	for _, refusal := range refusals {
		all = append(all, queued{Approval: refusal})
	}
	// A store that cannot be read must not hide the other questions.
	for _, source := range []func(context.Context) ([]queued, error){d.toolQuestions, d.memoryQuestions} {
		found, err := source(ctx)
		if all = append(all, found...); err != nil && ctx.Err() == nil {
			d.log.Warn("cannot list some approvals", "error", err)
		}
	}
	all = slices.DeleteFunc(append(all, d.askedQuestions(ctx)...), func(q queued) bool { return !d.mayAnswer(ctx, q) })
	slices.SortStableFunc(all, func(a, b queued) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return all, nil
}

// mayAnswer keeps from a key what uses the owner's logins, and what a closed
// sandbox wrote. For the network, the rule that it would make is judged instead.
func (d *daemon) mayAnswer(ctx context.Context, q queued) bool {
	switch {
	case keyOf(ctx) == "" || q.settle == nil:
		return true
	case q.Kind == api.ApprovalTool || q.Kind == api.ApprovalMemory:
		return d.limitScope(ctx, q.SandboxID) == nil
	}
	return false
}

func errNoApproval(id string) error {
	return refuse(api.CodeNotFound, "it may have been answered; list those that wait with: sbx policy approval ls", "approval '%s' not found", id)
}

func (d *daemon) listApprovals(r *http.Request) ([]api.Approval, error) {
	all, err := d.queue(r.Context())
	approvals := []api.Approval{}
	for _, q := range all {
		approvals = append(approvals, q.Approval)
	}
	return approvals, err
}

func (d *daemon) findApproval(r *http.Request) (queued, error) {
	id := r.URL.Query().Get("id")
	all, err := d.queue(r.Context())
	if at := slices.IndexFunc(all, func(q queued) bool { return q.ID == id }); at >= 0 {
		return all[at], nil
	}
	return queued{}, cmp.Or(err, errNoApproval(id))
}

func (d *daemon) showApproval(r *http.Request) (api.Approval, error) {
	q, err := d.findApproval(r)
	return q.Approval, err
}

func (d *daemon) respond(r *http.Request, response api.ApprovalResponse) (result api.ApprovalResult, err error) {
	d.approvals.answering.Lock()
	defer d.approvals.answering.Unlock()
	q, err := d.findApproval(r)
	if result.Approval = q.Approval; err != nil {
		return result, err
	}
	if !slices.Contains(q.Options, response.Option) {
		return result, refuse(api.CodeInvalid, "see its options with: sbx policy approval ls", "approval %s has no option %q", q.ID, response.Option)
	}
	denial := dismissed
	if response.Option == api.OptionAllow {
		denial = ""
	}
	if q.settle != nil {
		return result, q.settle(r.Context(), denial)
	}
	result.Rule, err = d.settleRefusal(r.Context(), q.Approval, denial)
	return result, err
}

// watchApprovals denies the tool calls and memory changes that have waited too long.
func (d *daemon) watchApprovals(ctx context.Context) {
	var notesRead time.Time
	for ticks := time.Tick(approvalCheckEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		d.askedQuestions(ctx)
		d.expireToolCalls(ctx)
		limit := setting(d, (*settings.Settings).Limit, settings.ApprovalMemoryTimeout)
		if limit > 0 && time.Since(notesRead) >= min(limit, time.Minute) { // it reads every waiting note
			notesRead = time.Now()
			d.expireNotes(ctx, limit)
		}
	}
}

func (d *daemon) auditApproval(ctx context.Context, a api.Approval, action, detail string) {
	e, _ := d.sandboxes.find(a.SandboxID) // a memory change outlives its sandbox
	d.audited(ctx, e, timeline.Record{Sandbox: a.Sandbox, SandboxID: a.SandboxID, Kind: timeline.Approval, Action: action, Subject: a.Kind + " " + a.Subject, Detail: detail})
}

func (d *daemon) auditAnswer(ctx context.Context, a api.Approval, denial string) {
	if denial == "" {
		d.auditApproval(ctx, a, "allowed", a.Title)
	} else {
		d.auditApproval(ctx, a, "denied", denial)
	}
}
