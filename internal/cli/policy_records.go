package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
)

// How many records are shown unless --limit says.
const (
	listedRecords   = 100
	followedRecords = 10
)

const recordPathWidth = 80

func recordColumns() []string {
	return []string{"TIME", "SANDBOX", "VERDICT", "TARGET", "METHOD", "PATH", "STATUS", "RULE", "CREDENTIAL", "SENT", "RECEIVED", "DURATION", "DETAIL"}
}

func recordCells(r api.LogRecord) []string {
	status, detail := "", []string{r.Note, r.Error}
	if r.Status != 0 {
		status = strconv.Itoa(r.Status)
	}
	if r.Verdict != "allowed" {
		detail = []string{r.Reason, r.Note}
	}
	sent, received, duration := "", "", "open"
	if !r.Open {
		sent, received, duration = strconv.FormatInt(r.BytesSent, 10), strconv.FormatInt(r.BytesReceived, 10), fmt.Sprintf("%.0fms", r.DurationMS)
	}
	cells := []string{
		r.Time.Local().Format(time.DateTime), r.Sandbox, r.Verdict, r.Target, r.Method, output.Truncate(r.Path, recordPathWidth), status,
		r.Rule, r.Credential, sent, received, duration, strings.Join(slices.DeleteFunc(detail, func(text string) bool { return text == "" }), "; "),
	}
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "-")
	}
	return cells
}

func listRecords(ctx context.Context, a *app, o policyLogOptions) error {
	records, err := a.daemon().LogRecords(ctx, o.sandbox, int(o.limit))
	if err != nil {
		return err
	}
	if len(records) == cmp.Or(int(o.limit), api.MaxLogRecords) {
		a.note("these are the newest %d records; --limit sets how many", len(records))
	}
	slices.Reverse(records)
	switch {
	case o.quiet:
		return results(a, records, func(r api.LogRecord) string { return r.Target })
	case o.format.Structured():
		return o.format.Encode(a.stdout, output.List(records))
	case len(records) == 0:
		return a.result("No requests have been logged.")
	}
	var rows [][]string
	for _, record := range records {
		rows = append(rows, recordCells(record))
	}
	return output.WriteTable(a.stdout, recordColumns(), rows)
}

func followRecords(ctx context.Context, a *app, o policyLogOptions) error {
	table := growingTable{}
	return a.daemon().FollowLog(ctx, o.sandbox, int(o.limit), func(event api.LogEvent) error {
		if event.Gap {
			a.warn("retention removed some records before they were shown; raise the setting log.retentionRecords")
		}
		switch {
		case event.Record == nil:
			return nil
		case o.quiet:
			return a.result("%s", event.Record.Target)
		case o.format == output.JSON:
			return output.WriteLine(a.stdout, event.Record)
		case o.format == output.YAML:
			fmt.Fprintln(a.stdout, "---")
			return o.format.Encode(a.stdout, event.Record)
		}
		rows := [][]string{recordCells(*event.Record)}
		if len(table) == 0 {
			rows = append([][]string{recordColumns()}, rows...)
		}
		table.fit(rows)
		return results(a, rows, table.line)
	})
}

// growingTable holds the widths of a table whose later rows are not known yet.
type growingTable map[int]int

func (t growingTable) fit(rows [][]string) {
	for _, row := range rows {
		for i, cell := range row {
			t[i] = max(t[i], len(cell))
		}
	}
}

func (t growingTable) line(row []string) string {
	var line strings.Builder
	for i, cell := range row {
		fmt.Fprintf(&line, "%-*s   ", t[i], cell)
	}
	return strings.TrimRight(line.String(), " ")
}
