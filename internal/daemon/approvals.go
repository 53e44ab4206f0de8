package daemon

import (
	"context"
	"net/http"
	"slices"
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
func (q *approvalQueue) add(ctx context.Context, sandboxID, kind, subject string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	count := 0
	for _, other := range q.waiting {
		if other.SandboxID == sandboxID && other.Kind == kind {
			if count++; other.Subject == subject || count == maxApprovals {
				return nil
			}
		}
	}
	added := store.Approval{ID: uuid.NewString()[:8], SandboxID: sandboxID, Kind: kind, Subject: subject, CreatedAt: time.Now().UTC().Truncate(time.Second)}
	if err := q.store.AddApproval(ctx, added); err != nil {
		return err
	}
	q.waiting = append(q.waiting, added)
	return nil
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

func (d *daemon) listApprovals(r *http.Request) ([]api.Approval, error) {
	return d.pendingApprovals(r.Context())
}

func (d *daemon) showApproval(r *http.Request) (api.Approval, error) {
	id := r.URL.Query().Get("id")
	pending, err := d.pendingApprovals(r.Context())
	if err != nil {
		return api.Approval{}, err
	}
	if at := slices.IndexFunc(pending, func(a api.Approval) bool { return a.ID == id }); at >= 0 {
		return pending[at], nil
	}
	return api.Approval{}, refuse(api.CodeNotFound, "it may have been answered; list those that wait with: sbx policy approval ls", "approval '%s' not found", id)
}

func (d *daemon) respond(r *http.Request, response api.ApprovalResponse) (result api.ApprovalResult, err error) {
	d.approvals.answering.Lock()
	defer d.approvals.answering.Unlock()
	if result.Approval, err = d.showApproval(r); err != nil {
		return result, err
	}
	approval := result.Approval
	if !slices.Contains(approval.Options, response.Option) {
		return result, refuse(api.CodeInvalid, "see its options with: sbx policy approval ls", "approval %s has no option %q", approval.ID, response.Option)
	}
	if response.Option == api.OptionAllow {
		e, err := d.sandboxes.find(approval.SandboxID)
		if err != nil {
			return result, err
		}
		if result.Rule, err = questionOf(approval.Kind, approval.Subject).allow(r.Context(), d, e); err != nil {
			return result, err
		}
	}
	return result, d.approvals.drop(r.Context(), func(a store.Approval) bool { return a.ID == approval.ID })
}
