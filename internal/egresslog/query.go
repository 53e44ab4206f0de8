package egresslog

import (
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/sbx/sbx/proxy"
)

// Filter narrows a query. The zero value selects everything.
type Filter struct {
	// SandboxID selects one sandbox.
	SandboxID string
	// Limit, if positive, keeps only that many of the newest results.
	Limit int
}

// HostSummary counts one sandbox's requests to one host that were decided alike.
// Counts include records that retention has removed.
type HostSummary struct {
	SandboxID, Sandbox string
	// Host is host:port.
	Host                string
	Via, Rule, Reason   string
	DenyKind            string
	Allowed             bool
	Count               int64
	FirstSeen, LastSeen time.Time
}

// clauses completes a query on either table.
func (f Filter) clauses(order string) (string, []any) {
	limit := f.Limit
	if limit < 1 {
		limit = -1
	}
	if f.SandboxID == "" {
		return " ORDER BY " + order + " LIMIT ?", []any{limit}
	}
	return " WHERE sandbox_id = ? ORDER BY " + order + " LIMIT ?", []any{f.SandboxID, limit}
}

// Summary returns the counts by host, most recently seen first.
func (l *Log) Summary(ctx context.Context, filter Filter) ([]HostSummary, error) {
	const selection = `SELECT sandbox_id, sandbox, host, via, rule, reason, deny_kind, allowed, count, first_seen, last_seen FROM hosts`
	clauses, args := filter.clauses("last_seen DESC, rowid DESC")
	return query(ctx, l, selection+clauses, args, func(rows *sql.Rows, h *HostSummary) error {
		var first, last int64
		err := rows.Scan(&h.SandboxID, &h.Sandbox, &h.Host, &h.Via, &h.Rule, &h.Reason, &h.DenyKind, &h.Allowed, &h.Count, &first, &last)
		h.FirstSeen, h.LastSeen = time.Unix(0, first).UTC(), time.Unix(0, last).UTC()
		return err
	})
}

// BlockedHosts returns, sorted, each host:port that was refused to the sandbox
// at or after since.
func (l *Log) BlockedHosts(ctx context.Context, sandboxID string, since time.Time) ([]string, error) {
	const selection = `SELECT DISTINCT host FROM hosts WHERE sandbox_id = ? AND last_seen >= ? AND NOT allowed ORDER BY host`
	from := int64(math.MinInt64)
	if !since.IsZero() {
		from = since.UnixNano()
	}
	return query(ctx, l, selection, []any{sandboxID, from}, func(rows *sql.Rows, host *string) error { return rows.Scan(host) })
}

// Records returns the records themselves, the last added first.
func (l *Log) Records(ctx context.Context, filter Filter) ([]proxy.Record, error) {
	clauses, args := filter.clauses("sequence DESC")
	return query(ctx, l, "SELECT "+recordColumns+" FROM records"+clauses, args, func(rows *sql.Rows, r *proxy.Record) error {
		return scanRecord(rows, r, new(int64))
	})
}

func scanRecord(rows *sql.Rows, r *proxy.Record, revision *int64) error {
	var at int64
	err := rows.Scan(&r.ID, &at, &r.Duration, &r.Open, &r.SandboxID, &r.Sandbox, &r.Host, &r.Port, &r.Via, &r.Method, &r.Path,
		&r.Status, &r.Allowed, &r.Rule, &r.Reason, &r.Credential, &r.BytesSent, &r.BytesReceived, &r.Error, &r.DenyKind, &r.Note, revision)
	r.Time = time.Unix(0, at).UTC()
	return err
}

// FindSandbox returns the ID of the sandbox that was last seen with this name
// or ID, or "" if the log knows none.
func (l *Log) FindSandbox(ctx context.Context, name string) (string, error) {
	const selection = `SELECT sandbox_id FROM hosts WHERE ?1 IN (sandbox, sandbox_id) ORDER BY last_seen DESC LIMIT 1`
	ids, err := query(ctx, l, selection, []any{name}, func(rows *sql.Rows, id *string) error { return rows.Scan(id) })
	if len(ids) == 0 {
		return "", err
	}
	return ids[0], nil
}

func query[T any](ctx context.Context, l *Log, statement string, args []any, scan func(*sql.Rows, *T) error) ([]T, error) {
	if err := l.flush(); err != nil {
		return nil, err
	}
	return queryStored(ctx, l, statement, args, scan)
}

// queryStored does not see the records that are still queued.
func queryStored[T any](ctx context.Context, l *Log, statement string, args []any, scan func(*sql.Rows, *T) error) ([]T, error) {
	rows, err := l.db.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, l.explain("read", err)
	}
	defer func() { _ = rows.Close() }()
	results := []T{}
	for rows.Next() {
		var result T
		if err := scan(rows, &result); err != nil {
			return nil, l.explain("read", err)
		}
		results = append(results, result)
	}
	if err := rows.Err(); err != nil {
		return nil, l.explain("read", err)
	}
	return results, nil
}
