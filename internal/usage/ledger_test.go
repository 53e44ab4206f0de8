package usage

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/meter"
)

var (
	box      = Sandbox{ID: "1", Name: "box"}
	midnight = time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC)
	answer   = meter.Reading{Model: "m", ToolCalls: 2, Tokens: meter.Tokens{Input: 1, Output: 2, CacheRead: 3, CacheWrite: 4}}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSumsOutliveTheLedgerAndRunTimeIsCountedOnce(t *testing.T) {
	path, ctx, started := filepath.Join(t.TempDir(), "usage.db"), t.Context(), midnight.Add(-time.Minute)
	l := NewLedger(path)
	l.Add(box, midnight, meter.OpenAI, answer)
	l.Add(Sandbox{ID: "2", Name: "another"}, midnight, meter.OpenAI, answer)
	check(t, l.Ran(ctx, box, started, midnight.Add(time.Second)))
	check(t, l.Close())

	l = NewLedger(path)
	defer l.Close()
	l.Add(box, midnight, meter.OpenAI, answer)
	l.Add(box, midnight, meter.OpenAI, meter.Reading{Model: "m"})
	check(t, l.Ran(ctx, box, started, midnight.Add(5*time.Second)))
	check(t, l.Ran(ctx, box, midnight.Add(time.Hour), midnight.Add(time.Hour+time.Second)))
	if used, err := l.Used(ctx, box.ID); used != 20 || err != nil {
		t.Errorf("used %d, %v", used, err)
	}
	l.Retain(nil)
	got, err := l.Report(ctx, "box", time.Time{})
	check(t, err)
	if diff := cmp.Diff(api.Usage{
		Tokens: []api.TokenUsage{{
			Sandbox: "box", SandboxID: "1", Day: "2026-02-01", Provider: "openai", Model: "m", Requests: 3, UncountedRequests: 1,
			InputTokens: 2, OutputTokens: 4, CacheReadTokens: 6, CacheWriteTokens: 8,
		}},
		Activity: []api.Activity{
			{Sandbox: "box", SandboxID: "1", Day: "2026-01-31", RunSeconds: 60},
			{Sandbox: "box", SandboxID: "1", Day: "2026-02-01", RunSeconds: 6, ToolCalls: 4},
		},
		Budgets: []api.Budget{},
	}, got); diff != "" {
		t.Error(diff)
	}
	if got, _ = l.Report(ctx, "1", midnight.Add(time.Hour)); len(got.Activity) != 1 {
		t.Errorf("since the second day: %+v", got)
	}
}

func TestCountsWaitOutABrokenFileAndModelsAreBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "usage.db")
	check(t, os.WriteFile(path, []byte("x"), 0o600))
	l := NewLedger(path)
	defer l.Close()
	for i := range 2 * maxModels {
		l.Add(box, midnight, meter.Gemini, meter.Reading{Model: strconv.Itoa(i), Tokens: meter.Tokens{Input: 1}})
	}
	if _, err := l.Used(t.Context(), box.ID); err == nil || l.Flush(t.Context()) == nil {
		t.Fatal("a damaged file passed for an empty one")
	}
	check(t, os.Remove(path))
	got, err := l.Report(t.Context(), "", time.Time{})
	check(t, err)
	if used, _ := l.Used(t.Context(), box.ID); used != 2*maxModels || len(got.Tokens) != maxModels+1 {
		t.Errorf("%d tokens of %d models", used, len(got.Tokens))
	}
}
