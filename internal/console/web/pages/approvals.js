import { button, live, toast } from "../lib/actions.js";
import { get, post, query } from "../lib/api.js";
import { diff } from "../lib/diff.js";
import { div, h } from "../lib/dom.js";
import { card, empty, exact, heading, route, sandboxLink, tag, when } from "../lib/parts.js";

/** @type {Record<string, string>} */
const kinds = { network: "Network", http: "HTTP request", tool: "Tool call", mcp: "MCP call", memory: "Memory", bucket: "Bucket write" };

/** @param {Approval} a @param {PendingNote[]} notes */
function request(a, notes) {
  /** @type {(option: string, done: string) => Promise<void>} */
  const answer = async (option, done) => {
    await post("/v1/policy/approval" + query({ id: a.id }), { option });
    toast(`${done}: ${a.title}`);
  };
  const note = a.kind === "memory" && notes.find(({ store, id }) => a.subject === `${store} ${id}`);
  return h("article", { class: "card approval", "data-key": a.id },
    div("meta", tag(kinds[a.kind] ?? a.kind), sandboxLink(a.sandbox), when(a.created_at),
      a.expires_at && h("span", {}, "Denied ", when(a.expires_at), " without an answer"),
      a.kind === "tool" && h("a", { href: route("sessions", a.subject.split(" ")[0]) }, "Open the session")),
    h("h2", {}, exact(a.title)),
    div("detail", note ? diff(note.current, note.content) : a.detail && h(a.kind === "network" || a.kind === "http" ? "p" : "pre", {}, exact(a.detail))),
    div("actions", button("Deny", () => answer("dismiss", "Denied")), a.options.includes("allow") && button("Allow", () => answer("allow", "Allowed"), "primary")));
}

/** @type {Page} */
export const approvals = (signal) => [
  heading("Approvals", "What agents wait for you to decide, oldest first. Unanswered means denied."),
  live(signal, async () => {
    /** @type {Approval[]} */
    const all = await get("/v1/policy/approvals");
    const notes = all.some((a) => a.kind === "memory") ? await get("/v1/memory/pending") : [];
    return all.length ? all.map((a) => request(a, notes ?? []))
      : card("", empty("approvals", "Nothing waits for you", "Requests for hosts, tool calls, memory changes and bucket writes appear here."));
  }, 2),
];
