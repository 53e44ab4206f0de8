package daemon

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/egresslog"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
)

// recordEgress runs before a blocked client gets its answer, which may point to the approval.
func (d *daemon) recordEgress(record proxy.Record) {
	d.egressLog.Add(record)
	d.proxyLog.Debug("egress", "sandbox", record.Sandbox, "host", record.Host, "port", record.Port, "allowed", record.Allowed, "rule", record.Rule)
	if record.DenyKind == policy.KindUnmatched {
		d.askAboutEgress(record)
	}
}

func (d *daemon) logFilter(r *http.Request) (filter egresslog.Filter, err error) {
	name := r.URL.Query().Get("sandbox")
	if filter.Limit, err = strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), "0")); err != nil || filter.Limit < 0 {
		return filter, refuse(api.CodeInvalid, "", "the limit must be a whole number, 0 or more")
	}
	scope, missing := d.sandboxes.findScope(name)
	if missing == nil {
		filter.SandboxID = scope.scopeID()
		return filter, nil
	}
	// The log outlives its sandbox.
	if filter.SandboxID, err = d.egressLog.FindSandbox(r.Context(), name); err == nil && filter.SandboxID == "" {
		err = missing
	}
	return filter, err
}

func (d *daemon) policyLog(r *http.Request) (api.PolicyLog, error) {
	filter, err := d.logFilter(r)
	if err != nil {
		return api.PolicyLog{}, err
	}
	rows, err := d.egressLog.Summary(r.Context(), filter)
	log := api.PolicyLog{UpdatedAt: time.Now().UTC(), Allowed: []api.HostLog{}, Blocked: []api.HostLog{}}
	for _, row := range rows {
		table := &log.Blocked
		if row.Allowed {
			table = &log.Allowed
		}
		*table = append(*table, api.HostLog{
			SandboxID: row.SandboxID, Sandbox: row.Sandbox, Host: row.Host, ProxyType: row.Via, Rule: row.Rule,
			Reason: row.Reason, Count: row.Count, FirstSeen: row.FirstSeen, LastSeen: row.LastSeen,
		})
	}
	return log, err
}

func (d *daemon) logRecords(r *http.Request) ([]api.LogRecord, error) {
	filter, err := d.logFilter(r)
	if err != nil {
		return nil, err
	}
	if filter.Limit = cmp.Or(filter.Limit, api.MaxLogRecords); filter.Limit > api.MaxLogRecords {
		return nil, refuse(api.CodeInvalid, "add --follow, which has no such limit", "one listing holds at most %d records", api.MaxLogRecords)
	}
	stored, err := d.egressLog.Records(r.Context(), filter)
	records := make([]api.LogRecord, len(stored))
	for i, record := range stored {
		records[i] = *logRecord(record)
	}
	return records, err
}

func (d *daemon) followLog(w http.ResponseWriter, r *http.Request) {
	var follower *egresslog.Follower
	filter, err := d.logFilter(r)
	if err == nil {
		follower, err = d.egressLog.Follow(r.Context(), filter)
	}
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", linesType)
	// A failed write also fails the next flush.
	for events := json.NewEncoder(w); http.NewResponseController(w).Flush() == nil; {
		records, gap, err := follower.Next(r.Context())
		if err != nil {
			if r.Context().Err() == nil {
				_ = events.Encode(api.LogEvent{Error: explain(err)})
			}
			return
		}
		if gap {
			_ = events.Encode(api.LogEvent{Gap: true})
		}
		for _, record := range records {
			_ = events.Encode(api.LogEvent{Record: logRecord(record)})
		}
	}
}

func logRecord(r proxy.Record) *api.LogRecord {
	record := &api.LogRecord{
		ID: r.ID, Time: r.Time, DurationMS: float64(r.Duration.Microseconds()) / 1000, Open: r.Open,
		SandboxID: r.SandboxID, Sandbox: r.Sandbox, ProxyType: r.Via, Method: r.Method, Path: r.Path,
		Verdict: "blocked", DenyKind: r.DenyKind, Rule: r.Rule, Reason: r.Reason, Credential: r.Credential, Note: r.Note,
		Status: r.Status, BytesSent: r.BytesSent, BytesReceived: r.BytesReceived, Error: r.Error,
	}
	if r.Allowed {
		record.Verdict = "allowed"
	}
	if r.Host != "" {
		record.Target = policy.Target{Host: r.Host, Port: r.Port}.String()
	}
	return record
}
