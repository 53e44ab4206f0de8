package timeline

import (
	"strings"
	"sync"
	"time"
)

const (
	// laneBytes bounds what waits in a lane, and sandboxBytes one sandbox's share of any but the first.
	laneBytes, sandboxBytes = 4 << 20, 1 << 20
	recordOverhead          = 256

	foldWindow = 3 * time.Second
	// maxFolds is how many subjects a sandbox gets in a window, for each action.
	maxFolds     = 100
	otherSubject = "other hosts"
)

// queued is a record that is not yet written, with the room that it takes.
type queued struct {
	row
	weight int
}

type share struct {
	lane      lane
	sandboxID string
}

type foldKey struct{ sandboxID, action string }

// folds gathers repeats, by subject.
type folds struct {
	opened  time.Time
	records map[string]Record
}

// queue holds records in memory. Its lock is never held while a file is used.
type queue struct {
	mu      sync.Mutex
	fresh   []queued
	folding map[foldKey]folds
	used    [lanes]int
	shares  map[share]int
	lost    [lanes]int64
}

func (q *queue) add(r Record) {
	if r.Time.IsZero() {
		r.Time = time.Now()
	}
	for _, text := range []*string{&r.Subject, &r.Detail} {
		if len(*text) > maxUnscrubbed {
			*text = strings.Clone((*text)[:maxUnscrubbed])
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.admit(r)
}

func (q *queue) admit(r Record) {
	l, weight := laneOf(r), recordOverhead+len(r.Subject)+len(r.Detail)
	own := share{l, r.SandboxID}
	if q.used[l]+weight > laneBytes || l != controlLane && q.shares[own]+weight > sandboxBytes {
		q.lost[l] += max(1, r.Count)
		return
	}
	if q.shares == nil {
		q.shares = map[share]int{}
	}
	q.used[l] += weight
	q.shares[own] += weight
	q.fresh = append(q.fresh, queued{row{Record: r, lane: l}, weight})
}

func (q *queue) fold(r Record) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.folding == nil {
		q.folding = map[foldKey]folds{}
	}
	key := foldKey{r.SandboxID, r.Action}
	open, found := q.folding[key]
	if !found {
		open = folds{time.Now(), map[string]Record{}}
		q.folding[key] = open
	}
	if _, known := open.records[r.Subject]; !known && len(open.records) >= maxFolds {
		r.Subject, r.Detail = otherSubject, "too many to list; see: sbx policy log"
	}
	if first, known := open.records[r.Subject]; known {
		first.Count += r.Count
		r = first
	}
	open.records[r.Subject] = r
}

// take returns what has come. A fold ends with its window, or with its
// sandbox's next record, which would otherwise overtake it.
func (q *queue) take(allFolds bool) []queued {
	q.mu.Lock()
	defer q.mu.Unlock()
	active := map[string]bool{}
	for _, next := range q.fresh {
		active[next.SandboxID] = active[next.SandboxID] || next.lane != requestLane
	}
	for key, open := range q.folding {
		if allFolds || active[key.sandboxID] || time.Since(open.opened) >= foldWindow {
			for _, r := range open.records {
				q.admit(r)
			}
			delete(q.folding, key)
		}
	}
	fresh := q.fresh
	q.fresh = nil
	return fresh
}

func (q *queue) losses() [lanes]int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lost
}

// release gives back the room of what was written.
func (q *queue) release(written []queued, noted [lanes]int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range written {
		own := share{r.lane, r.SandboxID}
		q.used[r.lane] -= r.weight
		if q.shares[own] -= r.weight; q.shares[own] == 0 {
			delete(q.shares, own)
		}
	}
	for i, count := range noted {
		q.lost[i] -= count
	}
}

func (q *queue) isEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.shares) == 0 && len(q.folding) == 0 && q.lost == [lanes]int64{}
}
