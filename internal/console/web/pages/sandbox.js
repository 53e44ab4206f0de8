import { button, dialog, live, refresh, toast } from "../lib/actions.js";
import { box, get, lines } from "../lib/api.js";
import { div, h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { card, exact, facts, field, heading, mono, muted, none, notice, stacked, status, table, tag, when } from "../lib/parts.js";
import { power } from "./sandboxes.js";

/** @param {string} name */
function snapshot(name) {
  const input = h("input", { required: true, value: `${name}-${new Date().toISOString().slice(0, 16).replace(/\D/g, "")}` });
  dialog("Take a snapshot", [h("p", {}, "It can take a while. Keep this tab open until it is done."), field("Name", input)], "Take snapshot", async () => {
    await lines("POST", box(name) + "/snapshots", { name: input.value });
    toast(`Took the snapshot ${input.value}`);
  });
}

/** @param {SandboxDetail} s */
const kits = (s) => card("Kits", s.plan?.kits?.length ? table(s.plan.kits, (k) => k.name, [
  ["Kit", (k) => stacked(exact(k.name), exact(k.builtin ? "Built in" : k.reference)), "wide"],
  ["Kind", (k) => tag(k.kind)],
  ["Version", (k) => (k.version ? exact(k.version) : muted("—"))],
]) : none("No kits."));

/** @param {SandboxDetail} s */
const ports = (s) => card("Ports", s.ports?.length ? table(s.ports, (p) => `${p.host_ip} ${p.host_port} ${p.protocol}`, [
  ["On the host", (p) => mono(`${p.host_ip.includes(":") ? `[${p.host_ip}]` : p.host_ip}:${p.host_port}`)],
  ["In the sandbox", (p) => mono(`${p.sandbox_port}/${p.protocol}`)],
  ["Name", (p) => (p.name ? exact(p.name) : muted("—"))],
]) : none(`None is published. Publish one with: sbx ports ${s.name} --publish 3000`));

/** @type {Page} */
export function sandbox(signal, name) {
  let attached = false;
  const toggle = () => {
    attached = !attached;
    refresh();
  };
  /** @param {SandboxDetail} s */
  const terminal = (s) => card("Terminal",
    attached ? h("iframe", { class: "terminal", title: `Terminal in ${name}`, src: "/dashboard/terminal.html", "data-sandbox": name })
      : none(s.status === "running" ? "A shell in this sandbox, as the agent's user." : "Start the sandbox to open a shell in it."),
    attached && muted("F6 leaves the terminal"),
    h("button", { id: "terminal-toggle", onclick: toggle, disabled: !attached && s.status !== "running" }, attached ? "Close terminal" : "Open terminal"));

  return live(signal, async () => {
    /** @type {SandboxDetail} */
    const s = await get(box(name));
    return [
      heading([s.name, status(s.status)], ["Created ", when(s.created_at)], button("Snapshot", () => snapshot(name)), power(s)),
      s.problem && notice("bad", s.problem, ""),
      terminal(s),
      div("columns", div("stack", kits(s), ports(s)), card("Details", facts([
        ["Agent", exact(s.agent)],
        ["Image", s.template && mono(s.template)],
        ["Working folder", mono(s.workdir)],
        ["Workspaces", s.workspaces?.length ? s.workspaces.map((path) => div("", mono(path))) : "Its own"],
        ["CPUs", s.limits?.cpus || "No limit"],
        ["Memory", s.limits?.memory_bytes ? bytes(s.limits.memory_bytes) : "No limit"],
        ["Upload quota", s.quota_bytes && bytes(s.quota_bytes) || ""],
        ["Memory stores", s.memory?.map((m) => `${m.store} (${m.mode})`).join(", ")],
        ["Credentials", s.credentials?.filter((c) => c.stored).map((c) => c.service).join(", ") || "None stored"],
        ["Expires", s.lifetime?.expires_at && when(s.lifetime.expires_at)],
      ]))),
    ];
  }, 5);
}
