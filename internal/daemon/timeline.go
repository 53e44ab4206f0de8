package daemon

import (
	"cmp"
	"context"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/timeline"
)

// audited adds to the timeline, about a sandbox unless e is nil. The actor is that of ctx, unless the record has one.
// It never waits. Known secrets are taken out of commands, calls and approvals.
func (d *daemon) audited(ctx context.Context, e *entry, record timeline.Record) {
	if e != nil {
		record.Sandbox, record.SandboxID = e.name, e.id
	}
	record.Actor = cmp.Or(record.Actor, actorOf(ctx))
	d.timeline.Add(record)
}

func (d *daemon) openTimeline() (closeIt func()) {
	warn := func(err error) { d.log.Error("cannot store audit records", "error", err) }
	d.timeline = timeline.New(timeline.Options{
		Folder: d.home.TimelineFolder(), Secrets: (&secretReader{d: d}).values, Wrote: d.newRecords.ring, Failed: warn,
		HasRoom: func(bytes uint64) bool { return d.freeSpace() >= bytes+reserveSize }, // the reserve is for `sbx rm`
		Retention: func() timeline.Retention { // with unreadable settings, nothing is removed
			return timeline.Retention{
				Records: setting(d, (*settings.Settings).Int, settings.AuditRetentionRecords),
				Days:    setting(d, (*settings.Settings).Int, settings.AuditRetentionDays),
			}
		},
	})
	return func() {
		if err := d.timeline.Close(); err != nil {
			warn(err)
		}
	}
}

func (d *daemon) auditRoutes() routeTable {
	return routeTable{"GET /v1/audit": answerFeed(d.feedAudit), "POST /v1/audit/verify": answer(d.verifyAudit)}
}

func (d *daemon) feedAudit(r *http.Request, send func(timeline.Record) error) error {
	ctx, given := r.Context(), r.URL.Query()
	after, badID := strconv.ParseInt(cmp.Or(given.Get("after"), "0"), 10, 64)
	tail, badTail := strconv.Atoi(cmp.Or(given.Get("tail"), "0"))
	since, badTime := time.Parse(time.RFC3339Nano, cmp.Or(given.Get("since"), "1970-01-01T00:00:00Z"))
	if cmp.Or(badID, badTail, badTime) != nil || tail < 0 {
		return refuse(api.CodeInvalid, "", "after must be a record's ID, tail a number of records, and since an RFC 3339 time")
	}
	query, follow := timeline.Query{Sandbox: given.Get("sandbox"), Since: since, After: after, Tail: tail}, given.Get("follow") == "true"
	// What is stored is still shown when the rest cannot be.
	unwritten := cmp.Or(d.egressLog.Flush(), d.timeline.Flush())
	if !follow {
		if err := d.checkAudited(ctx, query.Sandbox); err != nil {
			return cmp.Or(unwritten, err)
		}
	}
	for {
		rung := d.newRecords.listen()
		var err error
		if query, err = d.timeline.Read(ctx, query, send); err != nil || unwritten != nil || !follow {
			return cmp.Or(err, unwritten)
		}
		select {
		case <-rung:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// checkAudited tells a mistyped name from a sandbox that has been removed.
func (d *daemon) checkAudited(ctx context.Context, name string) error {
	_, missing := d.sandboxes.findScope(name)
	if missing == nil {
		return nil
	}
	_, err := d.timeline.Read(ctx, timeline.Query{Sandbox: name, Tail: 1}, func(timeline.Record) error {
		missing = nil
		return nil
	})
	return cmp.Or(err, missing)
}

func (d *daemon) verifyAudit(r *http.Request) (timeline.Verdict, error) {
	head := strings.ToLower(r.URL.Query().Get("head"))
	if _, err := hex.DecodeString(head); err != nil || head != "" && len(head) != 64 {
		return timeline.Verdict{}, refuse(api.CodeInvalid, "give the 64 hexadecimal digits that `sbx audit verify` printed", "head: %.80q is not a record's hash", head)
	}
	_ = d.egressLog.Flush() // the chain can be checked without the latest requests
	return d.timeline.Verify(r.Context(), head)
}
