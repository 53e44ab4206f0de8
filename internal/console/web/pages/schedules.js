import { button, live, toast } from "../lib/actions.js";
import { list, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, sentence } from "../lib/format.js";
import { card, empty, exact, heading, mono, muted, none, route, stacked, status, table, when } from "../lib/parts.js";

/** @param {Deployment} d */
function controls(d) {
  const path = "/v1/deployments/" + encodeURIComponent(d.id);
  return [
    d.status === "paused" ? button("Resume", () => post(path + "/unpause")) : button("Pause", () => post(path + "/pause")),
    button("Run now", () => post(path + "/run").then(() => toast(`Asked for a run of ${d.name}`))),
  ];
}

/** @type {Page} */
export const schedules = (signal) => [
  heading("Schedules", "Agents that run without you. Each run is a new session in a new sandbox."),
  live(signal, async () => {
    /** @type {[Deployment[], Run[]]} */
    const [all, runs] = await Promise.all([list("/v1/deployments"), list("/v1/deployment_runs", { limit: 50 })]);
    if (!all.length) return card("", empty("schedules", "No schedules yet", "Describe a deployment in a file, then apply it.", "sbx apply --help"));
    return [
      card("", table(all, (d) => d.id, [
        ["Name", (d) => stacked(exact(d.name), d.paused_reason?.error?.message || d.description), "wide"],
        ["Status", (d) => status(d.status)],
        ["Schedule", (d) => (d.schedule ? stacked(mono(d.schedule.expression), d.schedule.timezone) : muted("On request"))],
        ["Next run", (d) => when(d.status === "paused" ? null : d.schedule?.upcoming_runs_at?.[0])],
        ["", controls],
      ])),
      card("Latest runs", !runs.length ? none("Nothing has run yet.") : table(runs, (r) => r.id, [
        ["Schedule", (r) => stacked(exact(all.find(({ id }) => id === r.deployment_id)?.name ?? r.deployment_id), r.error?.message || r.attempts?.at(-1)?.failure), "wide"],
        ["Result", (r) => status(r.status)],
        ["Trigger", (r) => sentence(r.trigger_context.type)],
        ["Took", (r) => (r.finished_at ? duration(Math.max(0, Date.parse(r.finished_at) - Date.parse(r.created_at)) / 1000) : muted("—")), "number"],
        ["Started", (r) => when(r.created_at)],
        ["", (r) => r.session_id && h("a", { href: route("sessions", r.session_id) }, "Open the session")],
      ])),
    ];
  }, 5),
];
