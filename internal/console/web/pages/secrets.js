import { live } from "../lib/actions.js";
import { get } from "../lib/api.js";
import { card, empty, heading, mono, muted, table, tag, when } from "../lib/parts.js";

/** @type {Page} */
export const secrets = (signal) => [
  heading("Secrets", "Names only. The console can neither read nor set a value: use sbx secret for that."),
  live(signal, async () => {
    /** @type {SecretName[]} */
    const all = (await get("/v1/secret-names")) ?? [];
    return card("", !all.length ? empty("secrets", "No secrets yet", "Store a key on the host, and agents can use it without seeing it.", "sbx secret set anthropic")
      : table(all, (s) => `${s.kind} ${s.name} ${s.sandbox}`, [
        ["Name", (s) => mono(s.name), "wide"],
        ["Kind", (s) => tag(s.kind)],
        ["For", (s) => s.sandbox || muted("All sandboxes")],
        ["Changed", (s) => when(s.updated_at)],
      ]));
  }, 10),
];
