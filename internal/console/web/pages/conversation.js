import { button, dialog } from "../lib/actions.js";
import { div, h, span } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { exact, field, notice, status } from "../lib/parts.js";

/** @param {Block[] | undefined} blocks @returns {string} */
const textOf = (blocks) => (blocks ?? []).map((block) => block.text ?? (block.content ? textOf(block.content) : `[${block.type}]`)).join("\n");

/** @param {string} text */
const clipped = (text) => (text.length > 100_000 ? text.slice(0, 100_000) + "\n[The rest is in the session's events]" : text);

/** Only fenced code is set apart. Nothing else in a message is read as markup. @param {string} text */
const prose = (text) => clipped(text).split(/^```.*$/m).map((part, i) => part.trim() && h(i % 2 ? "pre" : "p", {}, part.replace(/^\n+/, "").trimEnd()));

/** Every argument in full, since somebody may allow the call by it. @param {unknown} input */
const argumentsOf = (input) =>
  Object.entries(input && typeof input === "object" ? input : { input }).map(([name, value]) =>
    div("argument", span("second", exact(name)), h("pre", {}, exact(typeof value === "string" ? value : JSON.stringify(value, null, 2)))));

/** @type {Record<string, string>} */
const remarks = {
  "user.interrupt": "Interrupted",
  "agent.thread_context_compacted": "The agent shortened its context",
  "session.status_terminated": "The session has ended",
};

/** A session's events, with each call joined to its answer and its result. */
export class Conversation {
  /** @type {SessionEvent[]} */ entries = [];
  /** The calls that wait for an answer. @type {string[]} */ asking = [];
  /** @type {Map<string, SessionEvent>} */ results = new Map();
  /** @type {Map<string, string | undefined>} */ verdicts = new Map();
  running = false;

  /** @param {(event: object) => Promise<unknown>} send */
  constructor(send) {
    this.send = send;
  }

  /** @param {SessionEvent} event */
  add(event) {
    const { type } = event;
    const call = event.tool_use_id ?? event.mcp_tool_use_id ?? event.custom_tool_use_id ?? "";
    if (type.startsWith("session.status_")) {
      this.running = type === "session.status_running";
      this.asking = event.stop_reason?.event_ids ?? [];
    }
    if (type === "user.tool_confirmation") this.verdicts.set(call, event.result);
    else if (type.endsWith("tool_result")) this.results.set(call, event);
    else if (/\.message$|tool_use$|^session\.error$/.test(type) || type in remarks || event.stop_reason?.type === "refusal") this.entries.push(event);
  }

  /** @param {number} last how many entries to show */
  draw(last) {
    return this.entries.slice(-last).map((event) => h("div", { class: "entry", "data-key": event.id }, this.entry(event)));
  }

  /** @param {SessionEvent} event */
  entry(event) {
    if (event.type === "user.message") return div("said user", span("offscreen", "You: "), prose(textOf(event.content)));
    if (event.type === "agent.message") return div("said", span("offscreen", "Agent: "), prose(textOf(event.content)));
    if (event.type.endsWith("tool_use")) return this.call(event);
    if (!event.error) return div("remark", remarks[event.type] ?? "The model declined");
    const retrying = event.error.retry_status?.type === "retrying";
    return notice(retrying ? "warn" : "bad", retrying ? "Trying again" : "The turn failed", exact(event.error.message));
  }

  /** @param {SessionEvent} event */
  call(event) {
    const { id } = event, result = this.results.get(id), verdict = this.verdicts.get(id);
    const name = h("strong", {}, exact([event.mcp_server_name, event.name].filter(Boolean).join(" · ")));
    if (this.asking.includes(id) && !result) {
      const custom = event.type === "agent.custom_tool_use" && (verdict === "allow" || event.evaluated_permission !== "ask");
      /** @param {string} result */
      const answer = (result) => this.send({ type: "user.tool_confirmation", tool_use_id: id, result });
      if (custom || !verdict) {
        return div("call asking", div("summary", icon("approvals"), span("grow", "The agent asks to use ", name)), div("inside", argumentsOf(event.input),
          div("actions", custom ? button("Give a result", () => this.giveResult(id), "primary") : [button("Deny", () => answer("deny")), button("Allow", () => answer("allow"), "primary")])));
      }
    }
    const gist = Object.values(event.input ?? {}).find((value) => typeof value === "string") ?? "";
    const state = verdict === "deny" ? "denied" : result ? (result.is_error ? "failed" : "done") : this.running ? "running" : "no_result";
    return h("details", { class: "call" },
      h("summary", { class: "summary" }, icon("terminal"), name, span("gist mono grow", exact(gist.slice(0, 200))), status(state)),
      div("inside", argumentsOf(event.input), result && div("argument", span("second", "result"), h("pre", { class: "result" }, clipped(textOf(result.content)) || "No output"))));
  }

  /** @param {string} id */
  giveResult(id) {
    const text = h("textarea", { rows: 5, required: true });
    dialog("Answer for the custom tool", field("Result", text), "Give result", () =>
      this.send({ type: "user.custom_tool_result", custom_tool_use_id: id, content: [{ type: "text", text: text.value }] }));
  }
}
