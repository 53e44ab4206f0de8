package daemon

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
)

// askers holds the questions of requests that wait. They end with the daemon, as the requests do.
type askers struct {
	mu      sync.Mutex
	waiting []*asker
}

type asker struct {
	api.Approval
	answer chan bool
}

func (q *askers) add(added *asker) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	count := 0
	for _, other := range q.waiting {
		if other.SandboxID == added.SandboxID && other.Kind == added.Kind {
			count++
		}
	}
	if count < maxApprovals {
		q.waiting = append(q.waiting, added)
	}
	return count < maxApprovals
}

// take is true for the one caller who gets to settle a question.
func (q *askers) take(taken *asker) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := len(q.waiting)
	q.waiting = slices.DeleteFunc(q.waiting, func(other *asker) bool { return other == taken })
	return len(q.waiting) < before
}

func (q *askers) all() []*asker {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.waiting)
}

// ask puts a question in the approval queue, and waits. It takes the kind, subject, title and detail.
// No answer in time, a full queue and the end of ctx all deny.
func (d *daemon) ask(ctx context.Context, e *entry, question api.Approval) (allowed bool) {
	current, err := d.settings.Current()
	if err != nil {
		return false
	}
	ctx, release := d.halts.watch(ctx)
	defer release()
	question.ID, question.SandboxID, question.Sandbox = uuid.NewString()[:8], e.scopeID(), e.scopeName()
	question = dated(question, time.Now(), current.Limit(settings.ApprovalTimeout))
	waiter := &asker{question, make(chan bool, 1)}
	d.auditApproval(ctx, question, "asked", question.Title)
	if !d.askers.add(waiter) {
		d.auditApproval(asActor(ctx, "daemon"), question, "denied", "the queue is full")
		return false
	}
	var expired <-chan time.Time
	if !question.ExpiresAt.IsZero() {
		expired = time.After(current.Limit(settings.ApprovalTimeout))
	}
	reason := unanswered
	select {
	case allowed = <-waiter.answer:
		return allowed
	case <-expired:
	case <-ctx.Done():
		reason = "it was withdrawn: " + context.Cause(ctx).Error()
	}
	if !d.askers.take(waiter) {
		return <-waiter.answer && ctx.Err() == nil
	}
	d.auditApproval(asActor(context.WithoutCancel(ctx), "daemon"), question, "denied", reason)
	return false
}

// askedQuestions also denies those whose sandbox is gone.
func (d *daemon) askedQuestions(ctx context.Context) (all []queued) {
	for _, waiter := range d.askers.all() {
		q := queued{waiter.Approval, func(ctx context.Context, denial string) error {
			if !d.askers.take(waiter) {
				return errNoApproval(waiter.ID)
			}
			d.auditAnswer(ctx, waiter.Approval, denial)
			waiter.answer <- denial == ""
			return nil
		}}
		if _, err := d.sandboxes.findScope(waiter.SandboxID); err != nil {
			_ = q.settle(asActor(ctx, "daemon"), "its sandbox was removed") // or it has just been settled
			continue
		}
		all = append(all, q)
	}
	return all
}
