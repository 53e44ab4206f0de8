import { button, dialog, live, refresh } from "../lib/actions.js";
import { get, post, query } from "../lib/api.js";
import { diff } from "../lib/diff.js";
import { div, h } from "../lib/dom.js";
import { bytes, count, sentence } from "../lib/format.js";
import { card, empty, exact, heading, mono, none, notice, stacked, status, table, tag, when } from "../lib/parts.js";

/** @param {PendingNote} p */
const pending = (p) => h("article", { class: "card approval", "data-key": p.id },
  div("meta", status(p.kind), tag(p.store), h("span", {}, "by ", p.sandbox), when(p.at)),
  h("h2", {}, mono(p.path)),
  div("detail stack", p.stale && notice("warn", "The note has changed since this sandbox read it", "Accepting replaces the newer text."), diff(p.current, p.content)),
  div("actions", button("Reject", () => post("/v1/memory/reject", { ids: [p.id] })),
    button(p.stale ? "Accept anyway" : "Accept", () => post("/v1/memory/accept", { ids: [p.id], force: p.stale }), "primary")));

/** @param {string} store @param {MemoryVersion} version @param {MemoryVersion | undefined} earlier */
async function showChanges(store, version, earlier) {
  /** @type {(path: string, version: number) => Promise<string>} */
  const read = async (path, version) => (await get("/v1/memory/note" + query({ store, path, version }))).content;
  const parts = [];
  for (const { path, kind } of version.changes.slice(0, 50)) {
    const before = kind === "added" || !earlier ? "" : await read(path, earlier.number);
    parts.push(div("meta", status(kind), mono(path)), diff(before, kind === "removed" ? "" : await read(path, version.number)));
  }
  dialog(`Version ${version.number} of ${store}`, [parts, version.changes.length > 50 && h("p", {}, "These are the first 50 changes.")]);
}

/** @type {Page} */
export function memory(signal) {
  let chosen = "";
  return [
    heading("Memory", "The notes that agents keep between runs, and what each run changed."),
    live(signal, async () => {
      /** @type {[MemoryStore[], PendingNote[]]} */
      const [stores, changes] = await Promise.all([get("/v1/memory/stores"), get("/v1/memory/pending")]);
      if (!stores?.length) return card("", empty("memory", "No memory stores yet", "Give an agent one, and its changes appear here.", "sbx memory --help"));
      const store = (stores.find(({ name }) => name === chosen) ?? stores[0]).name;
      /** @type {MemoryVersion[]} */
      const versions = (await get("/v1/memory/versions" + query({ store }))) ?? [];
      return [
        (changes ?? []).map(pending),
        card("Stores", table(stores, (s) => s.name, [
          ["Store", (s) => stacked(s.name, s.sandboxes?.join(", ")), "wide"],
          ["Notes", (s) => count(s.notes), "number"],
          ["Size", (s) => bytes(s.bytes), "number"],
          ["To review", (s) => count(s.pending), "number"],
          ["Changed", (s) => when(s.updated_at)],
          ["", (s) => h("button", { "aria-pressed": String(s.name === store), onclick: () => { chosen = s.name; refresh(); } }, "History")],
        ])),
        card("History of " + store, !versions.length ? none("No versions yet.") : table(versions.slice(0, 100), (v) => v.id, [
          ["Version", (v) => v.number],
          ["Notes", (v) => stacked(exact(v.changes.slice(0, 5).map(({ path }) => path).join(", ") + (v.changes.length > 5 ? ", …" : "")), sentence(v.action)), "wide"],
          ["By", (v) => v.sandbox || "You"],
          ["When", (v) => when(v.at)],
          ["", (v) => v.changes.length > 0 && button("Show changes", () => showChanges(store, v, versions[versions.indexOf(v) + 1]))],
        ])),
      ];
    }, 5),
  ];
}
