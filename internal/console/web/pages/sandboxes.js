import { button, live } from "../lib/actions.js";
import { box, get, lines, post } from "../lib/api.js";
import { count } from "../lib/format.js";
import { card, empty, figures, heading, mono, muted, sandboxLink, stacked, status, table, tag, when } from "../lib/parts.js";

/** @param {Sandbox} sandbox */
export const power = ({ name, status }) =>
  status === "running" ? button("Stop", () => post(box(name) + "/stop")) : status === "stopped" && button("Start", () => lines("POST", box(name) + "/start", { detached: true }));

/** @type {Page} */
export const sandboxes = (signal) => [
  heading("Sandboxes", "Each agent works in one of its own, and reaches only what you allow."),
  live(signal, async () => {
    /** @type {[Sandbox[], Approval[], PolicyLog]} */
    const [all, waiting, log] = await Promise.all([get("/v1/sandboxes"), get("/v1/policy/approvals"), get("/v1/policy/log?limit=500")]);
    if (!all.length) return card("", empty("sandboxes", "No sandboxes yet", "Start a session here, or run an agent in a project's folder.", "sbx run claude"));
    const running = all.filter((s) => s.status === "running").length;
    return [
      figures([
        ["Running", count(running)], ["Not running", count(all.length - running)],
        ["Waiting for you", count(waiting.length)], ["Hosts blocked", count(new Set(log.blocked.map((row) => row.host)).size)],
      ]),
      card("", table(all, (s) => s.id, [
        ["Name", (s) => stacked(sandboxLink(s.name), s.problem || s.workspaces?.join(", ")), "wide"],
        ["Status", (s) => status(s.status)],
        ["Agent", (s) => tag(s.agent)],
        ["Ports", (s) => (s.ports?.length ? mono(s.ports.map((p) => `${p.host_port}→${p.sandbox_port}`).join(", ")) : muted("—"))],
        ["Last used", (s) => when(s.last_used_at ?? s.created_at)],
        ["", power],
      ])),
    ];
  }),
];
