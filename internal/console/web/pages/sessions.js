import { button, dialog, live } from "../lib/actions.js";
import { list, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact } from "../lib/format.js";
import { card, empty, exact, field, heading, muted, options, route, sandboxLink, stacked, status, table, when } from "../lib/parts.js";

// With these, a first session needs nothing set up.
const firstAgent = {
  name: "Claude Code", model: "default",
  tools: [{ type: "agent_toolset_20260401", configs: [{ name: "bash", permission_policy: { type: "always_ask" } }] }],
};
const firstEnvironment = { name: "Default" };

/** @param {Named[]} found @param {string} otherwise */
const choice = (found, otherwise) => h("select", {}, options(found.length ? found.map(({ id, name }) => [id, name]) : [["", otherwise]]));

async function begin() {
  const [agents, environments] = await Promise.all([list("/v1/agents"), list("/v1/environments")]);
  const agent = choice(agents, "Claude Code, asking before each command (new)");
  const environment = choice(environments, "Default, with your network policy (new)");
  const title = h("input", { placeholder: "Optional" });
  dialog("Start a session", [h("p", {}, "The agent gets a new sandbox."), field("Agent", agent), field("Environment", environment), field("Title", title)], "Start session", async () => {
    agent.selectedOptions[0].value ||= (await post("/v1/agents", firstAgent)).id;
    environment.selectedOptions[0].value ||= (await post("/v1/environments", firstEnvironment)).id;
    const { id } = await post("/v1/sessions", { agent: agent.value, environment_id: environment.value, title: title.value || undefined });
    location.hash = route("sessions", id);
  });
}

/** @type {Page} */
export const sessions = (signal) => [
  heading("Sessions", "Conversations with agents, from here, the SDKs and your schedules.", button("New session", begin, "primary")),
  live(signal, async () => {
    /** @type {Session[]} */
    const all = await list("/v1/sessions", { include_archived: "true" });
    return card("", !all.length ? empty("sessions", "No sessions yet", "Start one to give an agent a task and watch it work.") : table(all, (s) => s.id, [
      ["Session", (s) => stacked(h("a", { href: route("sessions", s.id) }, exact(s.title || "Untitled session")), s.id), "wide"],
      ["Status", (s) => status(s.archived_at ? "archived" : s.status)],
      ["Agent", (s) => exact(s.agent.name)],
      ["Sandbox", (s) => (s.sandbox && s.status !== "terminated" ? sandboxLink(s.sandbox) : muted("—"))],
      ["Tokens", (s) => compact((s.usage?.input_tokens ?? 0) + (s.usage?.output_tokens ?? 0)), "number"],
      ["Started", (s) => when(s.created_at)],
    ]));
  }),
];
