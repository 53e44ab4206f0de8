// Package usage adds up what sandboxes spend, by day, and keeps the sums after they are gone.
package usage

import (
	"cmp"
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/meter"
)

// maxModels bounds the names that one sandbox's hosts can add while a daemon runs.
const maxModels = 100

// Sandbox says whose usage it is.
type Sandbox struct{ ID, Name string }

// key has no provider in the row that holds a day's run time.
type key struct {
	Sandbox
	day, provider, model string
}

type sums struct {
	meter.Tokens
	requests, uncounted, toolCalls int64
	// ranUntil is the Unix millisecond up to which run time is counted.
	runMillis, ranUntil int64
}

func (s sums) plus(o sums) sums {
	return sums{
		meter.Tokens{Input: s.Input + o.Input, Output: s.Output + o.Output, CacheRead: s.CacheRead + o.CacheRead, CacheWrite: s.CacheWrite + o.CacheWrite},
		s.requests + o.requests, s.uncounted + o.uncounted, s.toolCalls + o.toolCalls, s.runMillis + o.runMillis, max(s.ranUntil, o.ranUntil),
	}
}

// account is what is known of a sandbox without the disk.
type account struct {
	// loaded says that used and ranUntil include what earlier daemons stored.
	loaded         bool
	used, ranUntil int64
	models         map[string]bool
}

// Ledger counts in memory, and writes when it is flushed. It is safe for concurrent use.
type Ledger struct {
	path string

	// disk is held for all use of db, and taken before mu.
	disk sync.Mutex
	db   *sql.DB

	mu        sync.Mutex
	pending   map[key]sums
	accounts  map[string]*account
	hasTokens bool
}

// NewLedger opens nothing until there is something to read or write.
func NewLedger(path string) *Ledger {
	return &Ledger{path: path, pending: map[key]sums{}, accounts: map[string]*account{}}
}

func dayOf(at time.Time) string { return at.UTC().Format(time.DateOnly) }

func (l *Ledger) account(id string) *account {
	if l.accounts[id] == nil {
		l.accounts[id] = &account{models: map[string]bool{}}
	}
	return l.accounts[id]
}

// Add counts one answer, and never waits for the disk.
func (l *Ledger) Add(box Sandbox, at time.Time, provider meter.API, reading meter.Reading) {
	added := sums{Tokens: reading.Tokens, requests: 1, toolCalls: reading.ToolCalls}
	if reading.Total() == 0 {
		added.uncounted = 1
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a, model := l.account(box.ID), cmp.Or(reading.Model, "unknown")
	if !a.models[model] && len(a.models) >= maxModels {
		model = "other"
	}
	a.models[model], a.used, l.hasTokens = true, a.used+reading.Total(), true
	row := key{box, dayOf(at), string(provider), model}
	l.pending[row] = l.pending[row].plus(added)
}

// Used returns all the tokens of a sandbox. Only the first call for it reads the disk.
func (l *Ledger) Used(ctx context.Context, id string) (int64, error) {
	l.mu.Lock()
	a := *l.account(id)
	l.mu.Unlock()
	if a.loaded {
		return a.used, nil
	}
	l.disk.Lock()
	defer l.disk.Unlock()
	used, ranUntil, err := l.stored(ctx, id)
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for row, unwritten := range l.pending {
		if row.ID == id {
			used += unwritten.Total()
		}
	}
	current := l.account(id)
	current.loaded, current.used, current.ranUntil = true, used, max(current.ranUntil, ranUntil)
	return used, nil
}

// Ran counts the part of a run that is not counted yet.
func (l *Ledger) Ran(ctx context.Context, box Sandbox, started, now time.Time) error {
	const dayMillis = 24 * 60 * 60 * 1000
	if _, err := l.Used(ctx, box.ID); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(box.ID)
	for from := max(started.UnixMilli(), a.ranUntil); from < now.UnixMilli(); from = a.ranUntil {
		a.ranUntil = min(now.UnixMilli(), (from/dayMillis+1)*dayMillis)
		row := key{Sandbox: box, day: dayOf(time.UnixMilli(from))}
		l.pending[row] = l.pending[row].plus(sums{runMillis: a.ranUntil - from, ranUntil: a.ranUntil})
	}
	return nil
}

// Retain frees the memory of the sandboxes that no longer exist. Their sums stay.
func (l *Ledger) Retain(exists map[string]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.accounts {
		if !exists[id] {
			delete(l.accounts, id)
		}
	}
}

// HasNewTokens reports whether an answer has been added since the last flush.
func (l *Ledger) HasNewTokens() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hasTokens
}

// Flush stores what has been counted. After a failure, the next one tries again.
func (l *Ledger) Flush(ctx context.Context) error {
	l.disk.Lock()
	defer l.disk.Unlock()
	l.mu.Lock()
	batch := l.pending
	l.pending, l.hasTokens = map[key]sums{}, false
	l.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	err := l.write(context.WithoutCancel(ctx), batch)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		for row, unwritten := range batch {
			l.pending[row] = l.pending[row].plus(unwritten)
		}
	}
	return err
}

// Close flushes first.
func (l *Ledger) Close() error {
	err := l.Flush(context.Background())
	l.disk.Lock()
	defer l.disk.Unlock()
	if l.db != nil {
		err = cmp.Or(err, l.db.Close())
	}
	return err
}
