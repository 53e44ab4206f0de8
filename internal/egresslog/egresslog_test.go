package egresslog

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/proxy"
)

func at(second int) time.Time { return time.Unix(1_800_000_000+int64(second), 0).UTC() }

func request(sandbox, host string, second int, allowed bool) proxy.Record {
	return proxy.Record{SandboxID: sandbox, Sandbox: "name", Host: host, Port: 443, Time: at(second), Allowed: allowed}
}

func openLog(t testing.TB, path string, retention int) *Log {
	t.Helper()
	l, err := Open(t.Context(), path, func() int { return retention })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func newLog(t testing.TB, retention int) *Log {
	return openLog(t, filepath.Join(t.TempDir(), "audit.db"), retention)
}

func read(t *testing.T, l *Log, filter Filter) ([]HostSummary, []proxy.Record) {
	t.Helper()
	hosts, err := l.Summary(t.Context(), filter)
	if err != nil {
		t.Fatal(err)
	}
	records, err := l.Records(t.Context(), filter)
	if err != nil {
		t.Fatal(err)
	}
	return hosts, records
}

func TestSummaryAndBlockedHosts(t *testing.T) {
	l := newLog(t, 0)
	l.Add(request("a", "early.test", 1, false))
	l.Add(request("a", "ok.test", 5, true))
	read(t, l, Filter{})
	l.Add(request("a", "ok.test", 2, true))
	l.Add(request("a", "::1", 3, false))
	l.Add(request("b", "other.test", 9, false))
	hosts, _ := read(t, l, Filter{SandboxID: "a", Limit: 2})
	if diff := cmp.Diff([]HostSummary{
		{SandboxID: "a", Sandbox: "name", Host: "ok.test:443", Allowed: true, Count: 2, FirstSeen: at(2), LastSeen: at(5)},
		{SandboxID: "a", Sandbox: "name", Host: "[::1]:443", Count: 1, FirstSeen: at(3), LastSeen: at(3)},
	}, hosts); diff != "" {
		t.Error(diff)
	}
	for since, want := range map[time.Time][]string{at(3): {"[::1]:443"}, {}: {"[::1]:443", "early.test:443"}} {
		if got, err := l.BlockedHosts(t.Context(), "a", since); !slices.Equal(got, want) {
			t.Errorf("since %v: %v, %v", since, got, err)
		}
	}
}

func TestAConnectionCountsOnceUnderItsFinalVerdict(t *testing.T) {
	opened := proxy.Record{ID: "c", Time: at(1), Open: true, SandboxID: "a", Sandbox: "n", Host: "h.test", Port: 1, Via: "forward",
		Method: "GET", Path: "/'", Allowed: true, Rule: "rule", Reason: "reason", Credential: "acme"}
	ended := opened
	ended.Open, ended.Duration, ended.Status, ended.BytesSent, ended.BytesReceived, ended.Error = false, time.Hour, 101, 2, 3, "reset"
	ended.Allowed = false
	for name, between := range map[string]func(*Log){
		"in one batch": func(*Log) {},
		"in two":       func(l *Log) { read(t, l, Filter{}) },
		"past retention": func(l *Log) {
			l.Add(request("b", "x.test", 2, true))
			read(t, l, Filter{})
		},
	} {
		l := newLog(t, 1)
		l.Add(opened)
		between(l)
		l.Add(ended)
		want := []proxy.Record{ended}
		if name == "past retention" {
			want = want[:0]
		}
		hosts, records := read(t, l, Filter{SandboxID: "a"})
		if diff := cmp.Diff(want, records); diff != "" || len(hosts) != 1 || hosts[0].Count != 1 || hosts[0].Allowed {
			t.Errorf("%s: %v\n%s", name, hosts, diff)
		}
	}
}

func TestAFloodIsCountedAndCapped(t *testing.T) {
	l := newLog(t, 50)
	var adders sync.WaitGroup
	for range 4 {
		adders.Go(func() {
			for i := range maxPending / 3 {
				l.Add(request("a", "h.test", i, true))
			}
		})
	}
	adders.Wait()
	if hosts, records := read(t, l, Filter{}); hosts[0].Count != maxPending/3*4 || len(records) != 50 {
		t.Errorf("%v; %d records", hosts, len(records))
	}
	for i := range maxHostsPerSandbox + 10 {
		l.Add(request("noisy", fmt.Sprint(i, ".test"), maxPending+i, false))
	}
	if hosts, _ := read(t, l, Filter{}); len(hosts) != maxHostsPerSandbox+1 || hosts[maxHostsPerSandbox].SandboxID != "a" {
		t.Errorf("%d hosts", len(hosts))
	}
}

func TestAFloodLeavesOtherSandboxesHalfTheLog(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.db")
	l, second := openLog(t, path, 100), 0
	add := func(sandbox string, records int, want string) {
		t.Helper()
		for range records {
			second++
			l.Add(request(sandbox, "h.test", second, true))
		}
		_, stored := read(t, l, Filter{})
		held := map[string]int{}
		for _, record := range stored {
			held[record.SandboxID]++
		}
		if got := fmt.Sprint(held); got != want {
			t.Errorf("after %d of %s: %s, want %s", records, sandbox, got, want)
		}
	}
	add("a", 40, "map[a:40]")
	add("b", 30, "map[a:40 b:30]")
	add("flood", 1000, "map[a:20 b:30 flood:50]")
	_ = l.Close()
	l = openLog(t, path, 100)
	add("flood", 1000, "map[a:20 b:30 flood:50]")
	add("b", 10, "map[a:10 b:40 flood:50]")
}

func TestAFailedWriteIsReportedAndRetried(t *testing.T) {
	l := newLog(t, 0)
	rename := func(from, to string) {
		if _, err := l.db.ExecContext(t.Context(), "ALTER TABLE "+from+" RENAME TO "+to); err != nil {
			t.Fatal(err)
		}
	}
	rename("hosts", "away")
	l.Add(proxy.Record{ID: "c", Open: true})
	if _, err := l.Records(t.Context(), Filter{}); hint.Of(err) == "" {
		t.Fatalf("got %v", err)
	}
	rename("away", "hosts")
	if hosts, records := read(t, l, Filter{}); len(hosts) != 1 || len(records) != 1 {
		t.Errorf("got %v, %v", hosts, records)
	}
}

func TestCloseWritesAndReopeningEndsConnections(t *testing.T) {
	l := newLog(t, 0)
	l.Add(proxy.Record{ID: "c", Open: true, Path: strings.Repeat("é", 1<<20)})
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	_, records := read(t, openLog(t, l.path, 0), Filter{})
	if len(records) != 1 || records[0].Open || len(records[0].Path) > maxLongField || !utf8.ValidString(records[0].Path) {
		t.Errorf("got %.2000v", records)
	}
}

// With -benchtime=1000000x, this also times a summary of a million records.
func BenchmarkAdd(b *testing.B) {
	l := newLog(b, b.N)
	for i := range b.N {
		l.Add(request("a", fmt.Sprint(i%200, ".example.test"), i, true))
	}
	if err := l.flush(); err != nil {
		b.Fatal(err)
	}
	start := time.Now()
	if _, err := l.Summary(b.Context(), Filter{}); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(time.Since(start).Seconds()*1000, "ms/summary")
}

func TestAStuckLogHoldsUpOnlyThoseNotInAHurry(t *testing.T) {
	l := newLog(t, 0)
	l.flushing.Lock()
	for range maxPending {
		l.Add(proxy.Record{SandboxID: "a"})
	}
	var leaving, staying sync.WaitGroup
	leaving.Go(func() { l.Add(proxy.Record{SandboxID: "a"}) })
	staying.Go(func() { l.Add(proxy.Record{SandboxID: "b"}) })
	done := l.Hurry("a")
	leaving.Wait()
	done()
	if queued := len(l.queued()); queued != maxPending+1 {
		t.Errorf("%d records are queued", queued)
	}
	defer l.Hurry("")()
	staying.Wait()
	l.flushing.Unlock()
	if _, stored := read(t, l, Filter{}); len(stored) != maxPending+2 {
		t.Errorf("%d records are stored", len(stored))
	}
}
