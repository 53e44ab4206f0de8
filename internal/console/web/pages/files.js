import { button, careful, live } from "../lib/actions.js";
import { download, get, list, request } from "../lib/api.js";
import { bytes, count, visible } from "../lib/format.js";
import { card, exact, heading, muted, none, notice, stacked, table, when } from "../lib/parts.js";
import { uploader } from "./upload.js";

/** @param {string} name @param {string} path */
const remove = (name, path) => careful("Remove", `Remove ${visible(name)}?`, "This cannot be undone.", () => request("DELETE", path));

/** @param {Artifact[]} all */
const artifacts = (all) => card("Artifacts", !all.length ? none("What agents publish appears here, and outlives their sandboxes.") : table(all, (a) => a.sandbox_id + a.id, [
  ["Name", (a) => stacked(exact(a.name), "sha256 " + a.sha256.slice(0, 16)), "wide"],
  ["Sandbox", (a) => a.sandbox],
  ["Size", (a) => bytes(a.size), "number"],
  ["Published", (a) => when(a.created_at)],
  ["", (a) => {
    const path = `/v1/artifacts/${encodeURIComponent(a.sandbox_id)}/${encodeURIComponent(a.id)}`;
    return [remove(a.name, path), button("Download", () => download(path, a.name))];
  }],
]));

/** @param {StoredFile[]} all */
const stored = (all) => all.length > 0 && card("Session files", table(all, (f) => f.id, [
  ["Name", (f) => stacked(exact(f.filename), f.id), "wide"],
  ["Size", (f) => bytes(f.size_bytes), "number"],
  ["Added", (f) => when(f.created_at)],
  ["", (f) => (f.downloadable ? button("Download", () => download(`/v1/files/${encodeURIComponent(f.id)}/content`, f.filename)) : muted("An upload"))],
]));

/** @param {Snapshot[]} all */
const snapshots = (all) => card("Snapshots", !all.length ? none("Take one on a sandbox's page, to keep its files as they are now.") : table(all, (s) => s.name, [
  ["Name", (s) => stacked(exact(s.name), `adds ${bytes(s.added_size ?? 0)}`), "wide"],
  ["Sandbox", (s) => s.sandbox],
  ["Files", (s) => count(s.files), "number"],
  ["Size", (s) => bytes(s.size), "number"],
  ["Taken", (s) => when(s.created_at)],
  ["", (s) => remove(s.name, "/v1/snapshots/" + encodeURIComponent(s.name))],
]));

/** @type {Page} */
export const files = (signal) => [
  heading("Files", "What goes into sandboxes, and what comes out. An agent's files are only ever saved, never opened here."),
  uploader(signal),
  live(signal, async () => {
    const [published, kept, taken] = await Promise.all([get("/v1/artifacts"), list("/v1/files"), get("/v1/snapshots")]);
    return [artifacts(published ?? []), stored(kept), taken.problem && notice("warn", taken.problem.message, taken.problem.hint), snapshots(taken.snapshots ?? [])];
  }, 5),
];
