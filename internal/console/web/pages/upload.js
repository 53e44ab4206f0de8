import { attempt, poll, refresh, toast } from "../lib/actions.js";
import { box, Failure, get, query, request } from "../lib/api.js";
import { div, h, patch } from "../lib/dom.js";
import { bytes, plural } from "../lib/format.js";
import { card, field, meter, muted, options, problem } from "../lib/parts.js";
import { archive } from "../lib/tar.js";

/** @param {SandboxDetail} s */
function room({ quota_bytes: quota, used_bytes: used }) {
  if (!quota) return muted("This sandbox has no upload quota.");
  if (used === undefined) return muted(`The quota is ${bytes(quota)}. Its use is known while the sandbox runs.`);
  return [meter("Quota used", used, quota), muted(`${bytes(used)} of ${bytes(quota)} used`)];
}

/** @param {AbortSignal} signal */
export function uploader(signal) {
  const target = h("select", { required: true, onchange: refresh });
  const folder = h("input", { pattern: "/.*", title: "A whole path, starting with /" });
  const picker = h("input", { type: "file", multiple: true, required: true });
  const submit = h("button", { class: "primary" }, "Upload");
  const quota = div("quota grow"), trouble = div("trouble");

  poll(signal, async () => {
    try {
      /** @type {Sandbox[]} */
      const all = await get("/v1/sandboxes");
      patch(target, options(all.map(({ name }) => [name, name])));
      submit.disabled = !all.length;
      if (!all.length) return patch(quota, muted("There is no sandbox to upload to yet."));
      /** @type {SandboxDetail} */
      const s = await get(box(target.value));
      folder.placeholder = s.workdir;
      patch(quota, room(s));
    } catch (error) {
      patch(quota, muted(error instanceof Error && error.message));
    }
  }, 10);

  async function upload() {
    patch(trouble);
    const files = [...(picker.files ?? [])], name = target.value;
    /** @type {SandboxDetail} */
    const s = await get(box(name));
    const size = files.reduce((sum, file) => sum + file.size, 0), path = folder.value || s.workdir;
    // A browser hides a refusal that comes in mid-upload, so the plain case is caught first.
    if (s.quota_bytes && size > s.quota_bytes && (path + "/").startsWith(s.workdir + "/")) {
      throw new Failure(`${bytes(size)} is more than the quota of ${name}, ${bytes(s.quota_bytes)}`, "choose smaller files");
    }
    await request("PUT", box(name) + "/files" + query({ path }), { body: archive(files) });
    picker.value = "";
    toast(`Uploaded ${plural(files.length, "file")} to ${name}:${path}`);
  }
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    attempt(submit, upload, (error) => patch(trouble, problem(error)));
  };
  return card("Copy files into a sandbox", h("form", { class: "padded stack", onsubmit },
    div("fields", field("Sandbox", target), field("Folder", folder), field("Files", picker)), trouble, div("actions", quota, submit)));
}
