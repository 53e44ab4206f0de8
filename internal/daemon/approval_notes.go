package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/settings"
)

// noteDiffs keeps the differences of the last listing, since screens ask every second.
type noteDiffs struct {
	mu     sync.Mutex
	byPair map[[2]string]string
}

func (d *daemon) pendingNotes(ctx context.Context) ([]memory.Pending, error) {
	if _, err := os.Stat(d.notes.path); errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	db, err := d.notes.open(ctx)
	if err != nil {
		return nil, err
	}
	return db.Pending(ctx, "", memory.Filter{})
}

func (d *daemon) noteApproval(p memory.Pending) api.Approval {
	e, _ := d.sandboxes.find(p.Sandbox) // it may have been removed
	return api.Approval{
		ID: p.ID, Kind: api.ApprovalMemory, SandboxID: e.scopeID(), Sandbox: p.Sandbox, Subject: p.Store + " " + p.ID,
		Title: fmt.Sprintf("Accept into memory store %s: %s %s", p.Store, p.Kind, p.Path),
	}
}

func (d *daemon) memoryQuestions(ctx context.Context) (all []queued, err error) {
	changes, err := d.pendingNotes(ctx)
	limit, counts, diffs := setting(d, (*settings.Settings).Limit, settings.ApprovalMemoryTimeout), map[string]int{}, map[[2]string]string{}
	d.noteDiffs.mu.Lock()
	defer d.noteDiffs.mu.Unlock()
	for _, p := range changes {
		if counts[p.Sandbox]++; counts[p.Sandbox] > maxApprovals {
			continue
		}
		approval, pair := d.noteApproval(p), [2]string{p.ID, p.Current}
		if diffs[pair] = d.noteDiffs.byPair[pair]; diffs[pair] == "" {
			diffs[pair] = udiff.Unified("a/"+p.Path, "b/"+p.Path, p.Current, p.Content)
		}
		if approval.Detail = diffs[pair]; p.Stale {
			approval.Detail = "The store's note has changed since; only `sbx memory accept --force` replaces it.\n" + approval.Detail
		}
		all = append(all, queued{dated(approval, p.At, limit), func(ctx context.Context, denial string) error { return d.settleNote(ctx, p, denial) }})
	}
	d.noteDiffs.byPair = diffs
	return all, err
}

// settleNote first takes in later edits, which give a change another ID, so that a rejection undoes nothing unseen.
func (d *daemon) settleNote(ctx context.Context, p memory.Pending, denial string) error {
	db, err := d.notes.open(ctx)
	if err != nil {
		return err
	}
	if d.exchangeStore(ctx, p.Store); denial == "" {
		err = db.Accept(ctx, []string{p.ID}, false)
	} else {
		err = db.Reject(ctx, []string{p.ID})
	}
	if err == nil {
		d.auditAnswer(ctx, d.noteApproval(p), denial)
		d.exchangeStore(ctx, p.Store)
	}
	return explainMemory(err)
}

func (d *daemon) expireNotes(ctx context.Context, limit time.Duration) {
	changes, _ := d.pendingNotes(ctx) // whatever fails here is tried again, and listing reports it
	for _, p := range changes {
		if time.Since(p.At) >= limit {
			_ = d.settleNote(ctx, p, unanswered)
		}
	}
}

// auditProposals records the changes that an exchange has put up for review.
func (d *daemon) auditProposals(ctx context.Context, db *memory.DB, c memory.Copy, since time.Time) {
	if c.Mode != memory.Review {
		return
	}
	changes, _ := db.Pending(ctx, c.Store, memory.Filter{Sandbox: c.Sandbox}) // the exchange reports a broken store
	for _, p := range changes {
		if approval := d.noteApproval(p); p.At.UnixMilli() >= since.UnixMilli() {
			d.auditApproval(asActor(ctx, "sandbox"), approval, "asked", approval.Title)
		}
	}
}
