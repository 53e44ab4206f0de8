package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/policy"
)

// maxApprovals is for each sandbox and kind. A full queue takes no more, so
// that a flood neither pushes out earlier entries nor keeps the disk busy.
const maxApprovals = 100

// question is the meaning of an approval's subject. Each kind has its own.
type question interface {
	// open reports whether the sandbox would still be refused for want of an answer.
	open(e *entry) bool
	describe(e *entry) (title, detail string)
	// allow returns the rule that it made, if any.
	allow(ctx context.Context, d *daemon, e *entry) (*policy.Rule, error)
}

// questionOf returns nil for a kind or subject that it cannot read.
func questionOf(kind, subject string) question {
	if kind == api.ApprovalNetwork || kind == api.ApprovalHTTP {
		return parseEgressQuestion(kind, subject)
	}
	return nil
}

// approvalQueue mirrors the stored approvals, so that a repeated refusal costs no disk.
type approvalQueue struct {
	store   *store.Store
	mu      sync.Mutex
	waiting []store.Approval
	// answering makes sure that an approval is answered once.
	answering sync.Mutex
}

func (q *approvalQueue) load(ctx context.Context, state *store.Store) (err error) {
	q.store = state
	q.waiting, err = state.Approvals(ctx)
	return err
}

// add does nothing if the question is there already or the queue is full.
func (q *approvalQueue) add(ctx context.Context, sandboxID, kind, subject string) (isNew bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	count := 0
	for _, other := range q.waiting {
		if other.SandboxID == sandboxID && other.Kind == kind {
			if count++; other.Subject == subject || count == maxApprovals {
				return false, nil
			}
		}
	}
	added := store.Approval{ID: uuid.NewString()[:8], SandboxID: sandboxID, Kind: kind, Subject: subject, CreatedAt: time.Now().UTC().Truncate(time.Second)}
	if err := q.store.AddApproval(ctx, added); err != nil {
		return false, err
	}
	q.waiting = append(q.waiting, added)
	return true, nil
}

// drop shows chosen each approval, oldest first, and removes those that it picks.
func (q *approvalQueue) drop(ctx context.Context, chosen func(store.Approval) bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	var kept []store.Approval
	var ids []string
	for _, approval := range q.waiting {
		if chosen(approval) {
			ids = append(ids, approval.ID)
		} else {
			kept = append(kept, approval)
		}
	}
	if len(ids) > 0 {
		if err := q.store.DeleteApprovals(context.WithoutCancel(ctx), ids); err != nil {
			return err
		}
		q.waiting = kept
	}
	return nil
}

// pendingApprovals first drops those that a rule has answered or whose sandbox is gone.
func (d *daemon) pendingApprovals(ctx context.Context) ([]api.Approval, error) {
	pending := []api.Approval{}
	err := d.approvals.drop(ctx, func(a store.Approval) bool {
		e, err := d.sandboxes.find(a.SandboxID)
		asked := questionOf(a.Kind, a.Subject)
		if err != nil || asked == nil || !asked.open(e) {
			return true
		}
		title, detail := asked.describe(e)
		pending = append(pending, api.Approval{
			ID: a.ID, Kind: a.Kind, SandboxID: e.id, Sandbox: e.name, Subject: a.Subject, Title: title, Detail: detail,
			Options: []string{api.OptionAllow, api.OptionDismiss}, CreatedAt: a.CreatedAt,
		})
		return false
	})
	return pending, err
}

// settleRefusal makes the rule that a refusal lacked, unless there is a denial.
func (d *daemon) settleRefusal(ctx context.Context, approval api.Approval, denial string) (rule *policy.Rule, err error) {
	if denial == "" {
		e, err := d.sandboxes.find(approval.SandboxID)
		if err != nil {
			return nil, err
		}
		if rule, err = questionOf(approval.Kind, approval.Subject).allow(ctx, d, e); err != nil {
			return nil, err
		}
	}
	d.auditAnswer(ctx, approval, denial)
	return rule, d.approvals.drop(ctx, func(a store.Approval) bool { return a.ID == approval.ID })
}
