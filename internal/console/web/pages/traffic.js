import { button, live, refresh, toast } from "../lib/actions.js";
import { Failure, get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { card, empty, exact, heading, mono, muted, none, shortened, stacked, status, table, when } from "../lib/parts.js";

/** @param {HostLog} row @returns {Promise<Decision>} */
const decide = (row) => post("/v1/policy/checks", { sandbox: row.sandbox, target: row.host });

/** @param {HostLog} row */
const place = (row) => `${row.sandbox_id} ${row.host}`;

/** @param {HostLog} row */
const key = (row) => `${place(row)} ${row.proxy_type} ${row.rule} ${row.reason}`;

/** @type {Page} */
export function traffic(signal) {
  const filter = h("input", { type: "search", placeholder: "Filter by host or sandbox", "aria-label": "Filter", oninput: refresh });
  /** What the rules say now, since the log keeps old refusals. @type {Map<string, Decision | null>} */
  const decisions = new Map();
  const forgetting = setInterval(() => decisions.clear(), 30_000);
  signal.addEventListener("abort", () => clearInterval(forgetting));

  /** @param {HostLog} row */
  async function allow(row) {
    await post("/v1/policy/rules", { effect: "allow", resources: [row.host], sandbox: row.sandbox });
    decisions.delete(place(row));
    const now = await decide(row);
    if (!now.allowed) throw new Failure(`The rule is added, but ${row.host} is still blocked`, now.reason);
    toast(`Allowed ${row.host} for ${row.sandbox}`);
  }

  /** @param {HostLog} row @param {Decision | null | undefined} now */
  function remedy(row, now) {
    if (now?.allowed) return now.inspect ? muted("Some requests are allowed") : muted("The rules allow it now");
    if (now?.rule) return muted("A deny rule wins");
    // The host is a sandbox's text, and must not be read as a pattern for many.
    return /^[\w.:[\]-]+$/.test(row.host) && button("Allow host", () => allow(row));
  }

  return [
    heading("Traffic", "Where sandboxes tried to connect. A host is allowed for one sandbox and port.", filter),
    live(signal, async () => {
      /** @type {[PolicyLog, LogRecord[], Sandbox[]]} */
      const [log, records, sandboxes] = await Promise.all([get("/v1/policy/log?limit=500"), get("/v1/policy/log/records?limit=50"), get("/v1/sandboxes")]);
      if (!log.blocked.length && !log.allowed.length) return card("", empty("traffic", "No traffic yet", "Connections appear here as soon as a sandbox makes one."));
      /** @param {string} text */
      const wanted = (text) => text.toLowerCase().includes(filter.value.trim().toLowerCase());
      // By first sight, so that a row does not move under the pointer each time its host is tried again.
      const [blocked, allowed] = [log.blocked, log.allowed].map((rows) =>
        rows.filter((row) => wanted(`${row.host} ${row.sandbox}`)).sort((a, b) => Date.parse(b.first_seen) - Date.parse(a.first_seen) || key(a).localeCompare(key(b))).slice(0, 100));
      const recent = records.filter((r) => wanted(`${r.target} ${r.sandbox}`)).sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
      /** @param {HostLog} row */
      const exists = (row) => sandboxes.some(({ id }) => id === row.sandbox_id);
      const known = new Map(decisions);
      for (const row of blocked.filter(exists)) {
        if (known.has(place(row)) || signal.aborted) continue;
        const now = await decide(row).catch(() => null);
        known.set(place(row), now);
        decisions.set(place(row), now);
      }
      /** @type {[string, (row: HostLog) => import("../lib/dom.js").Child, string?][]} */
      const columns = [
        ["Host", (row) => stacked(mono(row.host), exact(row.reason || row.rule)), "wide"],
        ["Sandbox", (row) => shortened(row.sandbox)],
        ["Count", (row) => count(row.count), "number"],
        ["Last seen", (row) => when(row.last_seen)],
      ];
      return [
        card("Blocked", blocked.length ? table(blocked, key, [...columns, ["", (row) => (exists(row) ? remedy(row, known.get(place(row))) : muted("Sandbox removed"))]]) : none("No blocked hosts.")),
        card("Allowed", allowed.length ? table(allowed, key, columns) : none("No allowed hosts.")),
        card("Latest requests", recent.length ? table(recent, (r) => String(r.id), [
          ["Request", (r) => mono(`${r.method ?? ""} ${r.target ?? ""}${r.path ?? ""}`.trim()), "wide"],
          ["Verdict", (r) => status(r.verdict)],
          ["Sandbox", (r) => shortened(r.sandbox)],
          ["Status", (r) => r.status || muted("—"), "number"],
          ["Received", (r) => bytes(r.bytes_received ?? 0), "number"],
          ["Time", (r) => when(r.time)],
        ]) : none("No requests.")),
      ];
    }),
  ];
}
