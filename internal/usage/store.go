package usage

import (
	"context"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/database"
)

const schema = `CREATE TABLE usage (
	sandbox_id TEXT NOT NULL, day TEXT NOT NULL, provider TEXT NOT NULL, model TEXT NOT NULL, sandbox TEXT NOT NULL,
	requests INTEGER NOT NULL, uncounted INTEGER NOT NULL, tool_calls INTEGER NOT NULL,
	input INTEGER NOT NULL, output INTEGER NOT NULL, cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL,
	run_ms INTEGER NOT NULL, ran_until INTEGER NOT NULL,
	PRIMARY KEY (sandbox_id, day, provider, model)
) WITHOUT ROWID`

const afterDamage = "move that file away; usage and budgets then count from 0"

// Verify is [database.Verify] for a ledger.
func Verify(ctx context.Context, path string) error {
	return database.IfDamaged(database.Verify(ctx, path), path, afterDamage)
}

func (l *Ledger) open(ctx context.Context) (err error) {
	if l.db != nil {
		return nil
	}
	l.db, err = database.Open(ctx, l.path, []string{schema})
	return database.IfDamaged(err, l.path, afterDamage)
}

func (l *Ledger) stored(ctx context.Context, id string) (used, ranUntil int64, err error) {
	if err = l.open(ctx); err == nil {
		err = l.db.QueryRowContext(ctx, `SELECT coalesce(sum(input + output + cache_read + cache_write), 0), coalesce(max(ran_until), 0)
			FROM usage WHERE sandbox_id = ?`, id).Scan(&used, &ranUntil)
	}
	return used, ranUntil, err
}

func (l *Ledger) write(ctx context.Context, batch map[key]sums) error {
	if err := l.open(ctx); err != nil {
		return err
	}
	tx, err := l.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for k, s := range batch {
		_, err := tx.ExecContext(ctx, `INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
			requests = requests + excluded.requests, uncounted = uncounted + excluded.uncounted, tool_calls = tool_calls + excluded.tool_calls,
			input = input + excluded.input, output = output + excluded.output,
			cache_read = cache_read + excluded.cache_read, cache_write = cache_write + excluded.cache_write,
			run_ms = run_ms + excluded.run_ms, ran_until = max(ran_until, excluded.ran_until)`,
			k.ID, k.day, k.provider, k.model, k.Name, s.requests, s.uncounted, s.toolCalls, s.Input, s.Output, s.CacheRead, s.CacheWrite, s.runMillis, s.ranUntil)
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

// Report returns the tokens and activity of the days from that of since, oldest
// first. Unless sandbox is empty, it is a name or an ID.
func (l *Ledger) Report(ctx context.Context, sandbox string, since time.Time) (api.Usage, error) {
	report := api.Usage{Tokens: []api.TokenUsage{}, Activity: []api.Activity{}, Budgets: []api.Budget{}}
	if err := l.Flush(ctx); err != nil {
		return report, err
	}
	l.disk.Lock()
	defer l.disk.Unlock()
	if err := l.open(ctx); err != nil {
		return report, err
	}
	rows, err := l.db.QueryContext(ctx, `SELECT sandbox_id, sandbox, day, provider, model, requests, uncounted, input, output, cache_read, cache_write, tool_calls, run_ms
		FROM usage WHERE day >= ?1 AND ?2 IN ('', sandbox, sandbox_id) ORDER BY day, sandbox, sandbox_id, model, provider`, dayOf(since), sandbox)
	if err != nil {
		return report, err
	}
	defer rows.Close()
	for rows.Next() {
		var t api.TokenUsage
		var toolCalls, runMillis int64
		if err := rows.Scan(&t.SandboxID, &t.Sandbox, &t.Day, &t.Provider, &t.Model, &t.Requests, &t.UncountedRequests,
			&t.InputTokens, &t.OutputTokens, &t.CacheReadTokens, &t.CacheWriteTokens, &toolCalls, &runMillis); err != nil {
			return report, err
		}
		if t.Provider != "" {
			report.Tokens = append(report.Tokens, t)
		}
		if n := len(report.Activity); n == 0 || report.Activity[n-1].SandboxID != t.SandboxID || report.Activity[n-1].Day != t.Day {
			report.Activity = append(report.Activity, api.Activity{Sandbox: t.Sandbox, SandboxID: t.SandboxID, Day: t.Day})
		}
		day := &report.Activity[len(report.Activity)-1]
		day.ToolCalls, day.RunSeconds = day.ToolCalls+toolCalls, day.RunSeconds+float64(runMillis)/1000
	}
	return report, rows.Err()
}
