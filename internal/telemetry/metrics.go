package telemetry

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/api"
)

// MetricsType is the media type of [Metrics].
const MetricsType = "text/plain; version=0.0.4; charset=utf-8"

type family struct {
	name, help string
	series     map[string]float64
}

// Metrics adds up the days of each sandbox that is shown, in Prometheus's text format.
func Metrics(usage api.Usage, shown func(sandboxID string) bool) []byte {
	var families []family
	define := func(name, help string) map[string]float64 {
		families = append(families, family{name, help, map[string]float64{}})
		return families[len(families)-1].series
	}
	requests := define("sbx_model_requests_total", "Requests that a model answered.")
	uncounted := define("sbx_model_uncounted_requests_total", "Answers that told of no tokens.")
	tokens := define("sbx_model_tokens_total", "Tokens, by types that do not overlap.")
	cost := define("sbx_model_cost", "What all those tokens cost at the present prices.")
	calls := define("sbx_tool_calls_total", "Tool calls in the models' answers.")
	seconds := define("sbx_run_seconds_total", "How long a sandbox has run.")
	limit := define("sbx_budget_max_tokens", "A sandbox's budget.")
	used := define("sbx_budget_used_tokens", "How much of it is spent.")

	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	label := func(name, value string) string { return "," + name + `="` + escape(value) + `"` }
	box := func(name, id string) string { return label("sandbox", name)[1:] + label("sandbox_id", id) }
	for _, t := range usage.Tokens {
		if !shown(t.SandboxID) {
			continue
		}
		labels := box(t.Sandbox, t.SandboxID) + label("provider", t.Provider) + label("model", t.Model)
		requests[labels] += float64(t.Requests)
		uncounted[labels] += float64(t.UncountedRequests)
		for kind, count := range map[string]int64{"input": t.InputTokens, "output": t.OutputTokens, "cache_read": t.CacheReadTokens, "cache_write": t.CacheWriteTokens} {
			tokens[labels+label("type", kind)] += float64(count)
		}
		if t.Cost != nil {
			cost[labels+label("currency", usage.Currency)] += *t.Cost
		}
	}
	for _, a := range usage.Activity {
		if shown(a.SandboxID) {
			calls[box(a.Sandbox, a.SandboxID)] += float64(a.ToolCalls)
			seconds[box(a.Sandbox, a.SandboxID)] += a.RunSeconds
		}
	}
	for _, b := range usage.Budgets {
		limit[box(b.Sandbox, b.SandboxID)], used[box(b.Sandbox, b.SandboxID)] = float64(b.MaxTokens), float64(b.UsedTokens)
	}

	var out bytes.Buffer
	for _, f := range families {
		kind := "gauge"
		if strings.HasSuffix(f.name, "_total") {
			kind = "counter"
		}
		fmt.Fprintf(&out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", f.name, f.help, kind)
		for _, labels := range slices.Sorted(maps.Keys(f.series)) {
			fmt.Fprintf(&out, "%s{%s} %s\n", f.name, labels, strconv.FormatFloat(f.series[labels], 'f', -1, 64))
		}
	}
	return out.Bytes()
}
