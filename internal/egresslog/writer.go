package egresslog

import (
	"context"
	"database/sql"
	"maps"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sbx/sbx/proxy"
)

const (
	defaultRetention = 100_000
	// One sandbox that tries endless names cannot push the others out of the summary.
	maxHostsPerSandbox = 2_000
	maxHosts           = 20_000

	maxShortField = 256
	maxLongField  = 1024
)

const (
	recordValues = `(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	insertRecord = `INSERT INTO records (` + recordColumns + `) VALUES ` + recordValues
	updateRecord = `UPDATE records SET (` + recordColumns + `) = ` + recordValues + ` WHERE sequence = ?`

	countHost = `INSERT INTO hosts (sandbox_id, host, via, allowed, rule, reason, deny_kind, sandbox, count, first_seen, last_seen)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET sandbox = excluded.sandbox, deny_kind = excluded.deny_kind, count = count + excluded.count,
			first_seen = min(first_seen, excluded.first_seen), last_seen = max(last_seen, excluded.last_seen)`
	dropEmptyHosts   = `DELETE FROM hosts WHERE sandbox_id = ? AND host = ? AND count <= 0`
	trimSandboxHosts = `DELETE FROM hosts WHERE rowid IN
		(SELECT rowid FROM hosts WHERE sandbox_id = ? ORDER BY last_seen DESC LIMIT -1 OFFSET ?)`
	trimHosts = `DELETE FROM hosts WHERE rowid IN (SELECT rowid FROM hosts ORDER BY last_seen DESC LIMIT -1 OFFSET ?)`
)

// writer puts batches in the database, each whole or not at all.
type writer struct {
	db        *sql.DB
	retention func() int
	counted   func(HostSummary)
	// open holds each connection that has not ended. It is in
	// memory because a long connection can outlast its row.
	open map[string]connection
	// held is nil until the first write.
	held holdings
	// trimmed is the last revision that retention removed.
	trimmed marks
	// written is the last revision stored.
	written atomic.Int64
}

// connection is where an open record was stored and how it was counted.
type connection struct {
	sequence int64
	counted  HostSummary
}

// tallies are a batch's changes to the summary.
type tallies map[HostSummary]tally

type tally struct{ count, first, last int64 }

func (all tallies) add(key HostSummary, when time.Time, count int64) {
	at := when.UnixNano()
	t, ok := all[key]
	if !ok {
		t = tally{first: at, last: at}
	}
	all[key] = tally{t.count + count, min(t.first, at), max(t.last, at)}
}

func summaryKey(r *proxy.Record) HostSummary {
	return HostSummary{
		SandboxID: r.SandboxID, Sandbox: r.Sandbox, Host: hostPort(r),
		Via: r.Via, Allowed: r.Allowed, Rule: r.Rule, Reason: r.Reason, DenyKind: r.DenyKind,
	}
}

func (w *writer) write(ctx context.Context, batch []proxy.Record) error {
	keep := 0
	if w.retention != nil {
		keep = w.retention()
	}
	if keep < 1 {
		keep = defaultRetention
	}
	tx, err := w.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if w.held == nil {
		if w.held, err = countAll(ctx, tx); err != nil {
			return err
		}
	}
	open, held := maps.Clone(w.open), maps.Clone(w.held)
	counts, err := writeRecords(ctx, tx, batch, open, held, w.written.Load())
	if err != nil {
		return err
	}
	if err := countHosts(ctx, tx, counts); err != nil {
		return err
	}
	if err := w.trim(ctx, tx, held, keep); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	w.open, w.held = open, held
	w.written.Add(int64(len(batch)))
	for host, t := range counts {
		if t.count > 0 && w.counted != nil {
			host.Count, host.FirstSeen, host.LastSeen = t.count, time.Unix(0, t.first), time.Unix(0, t.last)
			w.counted(host)
		}
	}
	return nil
}

// writeRecords keeps open and held up to date, and returns what to count.
func writeRecords(ctx context.Context, tx *sql.Tx, batch []proxy.Record, open map[string]connection, held holdings, revision int64) (tallies, error) {
	insert, err := tx.PrepareContext(ctx, insertRecord)
	if err != nil {
		return nil, err
	}
	defer func() { _ = insert.Close() }()
	update, err := tx.PrepareContext(ctx, updateRecord)
	if err != nil {
		return nil, err
	}
	defer func() { _ = update.Close() }()
	counts := tallies{}
	for i := range batch {
		r := &batch[i]
		values := []any{
			r.ID, r.Time.UnixNano(), int64(r.Duration), r.Open, r.SandboxID, r.Sandbox, r.Host, r.Port, r.Via, r.Method, r.Path,
			r.Status, r.Allowed, r.Rule, r.Reason, r.Credential, r.BytesSent, r.BytesReceived, r.Error,
			r.DenyKind, r.Note, revision + int64(i) + 1,
		}
		key := summaryKey(r)
		if known, ok := open[r.ID]; ok {
			// A connection that was let in can be refused once its first bytes are seen.
			if known.counted != key {
				counts.add(known.counted, r.Time, -1)
				counts.add(key, r.Time, 1)
				open[r.ID] = connection{known.sequence, key}
			}
			if _, err := update.ExecContext(ctx, append(values, known.sequence)...); err != nil {
				return nil, err
			}
			if !r.Open {
				delete(open, r.ID)
			}
			continue
		}
		result, err := insert.ExecContext(ctx, values...)
		if err == nil && r.Open && r.ID != "" {
			opened := connection{counted: key}
			opened.sequence, err = result.LastInsertId()
			open[r.ID] = opened
		}
		if err != nil {
			return nil, err
		}
		counts.add(key, r.Time, 1)
		held[r.SandboxID]++
	}
	return counts, nil
}

func countHosts(ctx context.Context, tx *sql.Tx, counts tallies) error {
	sandboxes := map[string]bool{}
	for h, t := range counts {
		sandboxes[h.SandboxID] = true
		_, err := tx.ExecContext(ctx, countHost, h.SandboxID, h.Host, h.Via, h.Allowed, h.Rule, h.Reason, h.DenyKind, h.Sandbox, t.count, t.first, t.last)
		if err == nil && t.count <= 0 {
			_, err = tx.ExecContext(ctx, dropEmptyHosts, h.SandboxID, h.Host)
		}
		if err != nil {
			return err
		}
	}
	for id := range sandboxes {
		if _, err := tx.ExecContext(ctx, trimSandboxHosts, id, maxHostsPerSandbox); err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, trimHosts, maxHosts)
	return err
}

func hostPort(r *proxy.Record) string {
	if r.Port == 0 {
		return r.Host
	}
	return net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port)))
}

// bounded limits the text in a record, much of which a sandbox chooses.
func bounded(r proxy.Record) proxy.Record {
	for _, field := range []*string{&r.Host, &r.Method, &r.Rule, &r.Credential} {
		*field = truncate(*field, maxShortField)
	}
	for _, field := range []*string{&r.Path, &r.Reason, &r.Error, &r.Note} {
		*field = truncate(*field, maxLongField)
	}
	if r.Time.IsZero() {
		r.Time = time.Now()
	}
	return r
}

func truncate(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
	}
	return strings.ToValidUTF8(text, "?")
}
