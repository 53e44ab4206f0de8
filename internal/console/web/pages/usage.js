import { live, refresh } from "../lib/actions.js";
import { get, query } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { div, h } from "../lib/dom.js";
import { compact, count, duration } from "../lib/format.js";
import { card, empty, exact, figures, heading, meter, muted, options, stacked, table } from "../lib/parts.js";

/** @template T @param {T[]} rows @param {(row: T) => number} value */
const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);

/** @param {TokenUsage} t */
const cached = (t) => t.cache_read_tokens + t.cache_write_tokens;

/** @param {TokenUsage} t */
const total = (t) => t.input_tokens + t.output_tokens + cached(t);

/** @param {Usage} usage @param {string[]} days */
function report({ tokens, activity, budgets, currency }, days) {
  /** A plus says that some of the rows have no price. @param {TokenUsage[]} rows */
  function cost(rows) {
    if (rows.every((t) => t.cost === null)) return "—";
    const amount = sum(rows, (t) => t.cost ?? 0).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
    return `${amount}${rows.some((t) => t.cost === null) ? "+" : ""} ${currency}`;
  }
  /** @template {{day: string}} T @param {string} name @param {T[]} rows @param {(row: T) => number} value */
  const daily = (name, rows, value) => ({ name, values: days.map((day) => sum(rows, (row) => (row.day === day ? value(row) : 0))) });
  const models = [...Map.groupBy(tokens, (t) => `${t.provider} ${t.model}`)].sort((a, b) => sum(b[1], total) - sum(a[1], total));
  const sandboxes = [...new Map([...activity, ...tokens].map((row) => [row.sandbox_id, row.sandbox]))]
    .map(([id, name]) => ({ id, name, tokens: tokens.filter((t) => t.sandbox_id === id), activity: activity.filter((a) => a.sandbox_id === id) }))
    .sort((a, b) => sum(b.tokens, total) - sum(a.tokens, total));
  return [
    figures([
      ["Tokens", compact(sum(tokens, total))], [tokens.some((t) => t.cost !== null) ? "Cost" : "Cost (no prices set)", cost(tokens)],
      ["Run time", duration(sum(activity, (a) => a.run_seconds))], ["Tool calls", count(sum(activity, (a) => a.tool_calls))],
    ]),
    card("Tokens by day", chart("Tokens", days, [daily("Input", tokens, (t) => t.input_tokens), daily("Output", tokens, (t) => t.output_tokens), daily("Cache", tokens, cached)], compact)),
    div("columns",
      card("Minutes run by day", chart("Minutes run", days, [daily("Minutes", activity, (a) => a.run_seconds / 60)], compact)),
      card("Tool calls by day", chart("Tool calls", days, [daily("Tool calls", activity, (a) => a.tool_calls)], compact))),
    budgets.length > 0 && card("Budgets", table(budgets, (b) => b.sandbox_id, [
      ["Sandbox", (b) => b.sandbox],
      ["Spent", (b) => meter("Budget spent", b.used_tokens, b.max_tokens), "wide"],
      ["Tokens", (b) => `${count(b.used_tokens)} of ${count(b.max_tokens)}`, "number"],
    ])),
    models.length > 0 && card("By model", table(models, ([key]) => key, [
      ["Model", ([, rows]) => stacked(exact(rows[0].model), rows[0].provider), "wide"],
      ["Requests", ([, rows]) => count(sum(rows, (t) => t.requests)), "number"],
      ["Input", ([, rows]) => count(sum(rows, (t) => t.input_tokens)), "number"],
      ["Output", ([, rows]) => count(sum(rows, (t) => t.output_tokens)), "number"],
      ["Cache", ([, rows]) => count(sum(rows, cached)), "number"],
      ["Cost", ([, rows]) => cost(rows), "number"],
    ])),
    card("By sandbox", table(sandboxes.slice(0, 200), (s) => s.id, [
      ["Sandbox", (s) => stacked(s.name || muted(s.id), ""), "wide"],
      ["Run time", (s) => duration(sum(s.activity, (a) => a.run_seconds)), "number"],
      ["Tool calls", (s) => count(sum(s.activity, (a) => a.tool_calls)), "number"],
      ["Tokens", (s) => count(sum(s.tokens, total)), "number"],
      ["Cost", (s) => cost(s.tokens), "number"],
    ])),
  ];
}

/** @type {Page} */
export function usage(signal) {
  const period = h("select", { "aria-label": "Period", onchange: refresh }, options([7, 30, 90].map((n) => [String(n), `Last ${n} days`])));
  return [
    heading("Usage", "What the proxy read in the models' answers, whichever agent asked. Days are UTC.", period),
    live(signal, async () => {
      const length = Number(period.value);
      const days = Array.from({ length }, (_, i) => new Date(Date.now() - (length - 1 - i) * 86_400_000).toISOString().slice(0, 10));
      /** @type {Usage} */
      const found = await get("/v1/usage" + query({ since: days[0] + "T00:00:00Z" }));
      return found.tokens.length || found.activity.length ? report(found, days)
        : card("", empty("usage", "Nothing used in this period", "Tokens, run time and tool calls are counted as agents work."));
    }, 10),
  ];
}
