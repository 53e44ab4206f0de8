import { button, live, refresh } from "../lib/actions.js";
import { lines, post, query } from "../lib/api.js";
import { div, h, patch } from "../lib/dom.js";
import { plural, sentence } from "../lib/format.js";
import { card, empty, exact, heading, mono, muted, notice, options, shortened, status, table, tag } from "../lib/parts.js";

const kinds = ["lifecycle", "kit", "consent", "policy", "setting", "secret", "command", "request", "approval", "tool", "mcp", "data"];
const step = 200, most = 2000;

/** @param {string} time */
const stamp = (time) => h("time", { datetime: time, title: time }, new Date(time).toLocaleString("en", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" }));

/** @type {Page} */
export function audit(signal) {
  const filter = h("input", { type: "search", placeholder: "Filter by sandbox, actor or text", "aria-label": "Filter", oninput: refresh });
  const kind = h("select", { "aria-label": "Kind", onchange: refresh }, options([["", "All kinds"]]), options(kinds.map((k) => [k, k === "mcp" ? "MCP" : sentence(k)])));
  const verdict = div("trouble");
  let tail = step;

  async function verify() {
    patch(verdict);
    /** @type {Verdict} */
    const v = await post("/v1/audit/verify");
    patch(verdict, v.intact ? notice("good", `The chain is intact: ${plural(v.records, "record")}`, v.head && ["Its last hash is ", mono(v.head)])
      : notice("bad", "The chain is broken", v.problems.map((text) => div("", exact(text)))));
  }

  return [
    heading("Audit", "Who did what, newest first. Each record holds the hash of the one before.", button("Verify", verify)),
    verdict,
    div("filters", filter, kind),
    live(signal, async () => {
      /** @type {AuditRecord[]} */
      const all = (await lines("GET", "/v1/audit" + query({ tail }))).flatMap((line) => line.item ?? []).reverse();
      const text = filter.value.trim().toLowerCase();
      const rows = all.filter((r) => (!kind.value || r.kind === kind.value) && [r.sandbox, r.actor, r.action, r.subject, r.detail].join(" ").toLowerCase().includes(text));
      return [
        card("", !rows.length ? empty("audit", all.length ? "No record matches" : "No records yet", all.length ? `The filter looks at the latest ${plural(all.length, "record")}.` : "Everything that you and your agents do is recorded here.")
          : table(rows, (r) => String(r.id), [
            ["Time", (r) => stamp(r.time)],
            ["What", (r) => [div("what", tag(r.kind), " ", status(r.action), " ", mono(r.subject ?? "")), r.detail && div("second", exact(r.detail))], "wide widest"],
            ["Sandbox", (r) => (r.sandbox ? shortened(r.sandbox) : muted("—"))],
            ["Actor", (r) => exact(r.actor)],
          ])),
        all.length >= tail && div("more", tail < most ? button("Show older", () => (tail += step)) : muted("Older records are in: sbx audit")),
      ];
    }),
  ];
}
