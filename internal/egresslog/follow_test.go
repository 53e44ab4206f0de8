package egresslog

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/sbx/sbx/proxy"
)

func follow(t *testing.T, l *Log, filter Filter) func() ([]proxy.Record, bool) {
	t.Helper()
	follower, err := l.Follow(t.Context(), filter)
	if err != nil {
		t.Fatal(err)
	}
	return func() ([]proxy.Record, bool) {
		records, gap, err := follower.Next(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return records, gap
	}
}

func TestNoRecordIsDroppedUnderLoad(t *testing.T) {
	const adders, each = 8, maxPending / 6 // more than the queue holds
	l := newLog(t, 0)
	next := follow(t, l, Filter{})
	var adding sync.WaitGroup
	for adder := range adders {
		adding.Go(func() {
			for i := range each {
				l.Add(proxy.Record{ID: fmt.Sprint(adder, "-", i), SandboxID: "a", Host: "h.test"})
			}
		})
	}
	adding.Wait()
	_, stored := read(t, l, Filter{})
	if len(stored) != adders*each {
		t.Fatalf("stored %d of %d", len(stored), adders*each)
	}
	for seen := map[string]bool{}; len(seen) < len(stored); {
		records, gap := next()
		for _, record := range records {
			if gap || seen[record.ID] {
				t.Fatalf("at %s: gap %t", record.ID, gap)
			}
			seen[record.ID] = true
		}
	}
}

func TestAFollowerSeesALongConnectionTwiceAndIsToldOfAGap(t *testing.T) {
	l := newLog(t, 3)
	l.Add(proxy.Record{ID: "older", SandboxID: "a"})
	long := proxy.Record{ID: "long", SandboxID: "a", Open: true, Time: time.Now().Add(-announceAfter)}
	l.Add(long)
	l.Add(proxy.Record{ID: "another's", SandboxID: "b"})
	next := follow(t, l, Filter{SandboxID: "a", Limit: 1})
	for _, open := range []bool{true, false} {
		if long.Open = open; !open {
			l.Add(long)
		}
		if records, gap := next(); gap || len(records) != 1 || records[0].ID != "long" || records[0].Open != open {
			t.Fatalf("open %t: %v, gap %t", open, records, gap)
		}
	}
	for range 5 {
		l.Add(proxy.Record{SandboxID: "a"})
	}
	read(t, l, Filter{})
	if records, gap := next(); !gap || len(records) != 2 { // the other sandbox keeps its one
		t.Errorf("past retention: %d records, gap %t", len(records), gap)
	}
}

func TestAnothersFloodIsNoGap(t *testing.T) {
	l := newLog(t, 4)
	quiet, all := follow(t, l, Filter{SandboxID: "quiet"}), follow(t, l, Filter{})
	l.Add(proxy.Record{SandboxID: "quiet"})
	for range 10 {
		l.Add(proxy.Record{SandboxID: "flood"})
	}
	read(t, l, Filter{})
	if records, gap := quiet(); gap || len(records) != 1 {
		t.Errorf("the quiet sandbox: %d records, gap %t", len(records), gap)
	}
	if _, gap := all(); !gap {
		t.Error("a follower of all was not told")
	}
}
