package daemon

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/telemetry"
	"github.com/sbx/sbx/internal/usage"
)

// Tokens are stored at the next count, and run time alone less often.
const countEvery, storeRunTimeEvery = time.Second, time.Minute

func (d *daemon) usageRoutes() routeTable {
	return routeTable{
		"GET /v1/usage":                    answer(d.reportUsage),
		"GET /v1/metrics":                  d.serveMetrics,
		"POST /v1/sandboxes/{name}/budget": answerBody(d.setBudget),
	}
}

func (e *entry) spender() usage.Sandbox { return usage.Sandbox{ID: e.id, Name: e.name} }

func (d *daemon) watchUsage(ctx context.Context) {
	stored, failing := time.Now(), false
	for ticks := time.Tick(countEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		err := d.countRunTime(ctx)
		if failing || d.usage.HasNewTokens() || time.Since(stored) >= storeRunTimeEvery {
			stored, err = time.Now(), cmp.Or(d.usage.Flush(ctx), err)
		}
		if err != nil && !failing && ctx.Err() == nil {
			d.log.Warn("cannot store usage", "error", err)
		}
		failing = err != nil
	}
}

func (d *daemon) countRunTime(ctx context.Context) (err error) {
	exists := map[string]bool{}
	for _, e := range d.sandboxes.listed() {
		if exists[e.id] = true; !e.isReady() {
			continue
		}
		if started := e.box.StartedAt(); !started.IsZero() {
			if created := e.snapshot().CreatedAt; started.Before(created) {
				started = created
			}
			err = cmp.Or(err, d.usage.Ran(ctx, e.spender(), started, time.Now()))
		}
	}
	d.usage.Retain(exists)
	return err
}

// closeUsage runs once the gateways have closed, and so the last answers are counted.
func (d *daemon) closeUsage() {
	if err := d.usage.Close(); err != nil {
		d.log.Warn("cannot store usage", "error", err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(d.lifetime), time.Second)
	defer cancel()
	_ = d.sendSpans(ctx) // a collector that is down must not hold up the end
}

func (d *daemon) reportUsage(r *http.Request) (api.Usage, error) {
	query := r.URL.Query()
	text := cmp.Or(query.Get("since"), "1970-01-01")
	since, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		if since, err = time.Parse(time.DateOnly, text); err != nil {
			return api.Usage{}, refuse(api.CodeInvalid, "give a day such as 2026-01-31, or an RFC 3339 time", "since: %.40q is not a time", text)
		}
	}
	return d.usageOf(r.Context(), query.Get("sandbox"), since)
}

func (d *daemon) usageOf(ctx context.Context, sandbox string, since time.Time) (api.Usage, error) {
	current, err := d.settings.Current()
	if err = cmp.Or(err, d.countRunTime(ctx)); err != nil {
		return api.Usage{}, err
	}
	report, err := d.usage.Report(ctx, sandbox, since)
	if err != nil {
		return report, err
	}
	report.Currency = current.String(settings.UsageCurrency)
	prices := current.Prices()
	for i, t := range report.Tokens {
		report.Tokens[i].Cost = prices.Cost(t.Model, t.InputTokens, t.OutputTokens, t.CacheReadTokens, t.CacheWriteTokens)
	}
	for _, e := range d.sandboxes.listed() {
		if maxTokens := e.budget.maxTokens.Load(); maxTokens > 0 && (sandbox == "" || sandbox == e.name || sandbox == e.id) {
			used, err := d.usage.Used(ctx, e.id)
			if err != nil {
				return report, err
			}
			report.Budgets = append(report.Budgets, api.Budget{Sandbox: e.name, SandboxID: e.id, MaxTokens: maxTokens, UsedTokens: used})
		}
	}
	return report, nil
}

// serveMetrics drops a removed sandbox once a scraper has had a day to see its last counts.
func (d *daemon) serveMetrics(w http.ResponseWriter, r *http.Request) {
	report, err := d.usageOf(r.Context(), "", time.Time{})
	if err != nil {
		writeError(w, err)
		return
	}
	shown, yesterday := map[string]bool{}, time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly)
	for _, day := range report.Activity {
		shown[day.SandboxID] = day.Day >= yesterday
	}
	for _, e := range d.sandboxes.listed() {
		shown[e.id] = true
	}
	w.Header().Set("Content-Type", telemetry.MetricsType)
	_, _ = w.Write(telemetry.Metrics(report, func(id string) bool { return shown[id] })) // the client has left
}
