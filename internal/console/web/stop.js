import { dialog } from "./lib/actions.js";
import { post } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { plural } from "./lib/format.js";
import { icon } from "./lib/icons.js";
import { notice } from "./lib/parts.js";

async function stopAll() {
  /** @type {Halted} */
  const halted = await post("/v1/stop-all");
  const stopped = halted.stopped ?? [], failed = Object.entries(halted.failed ?? {}), paused = halted.paused_deployments ?? [];
  dialog(failed.length ? "Not everything has stopped" : "Everything has stopped", [
    h("p", {}, stopped.length ? `Stopped ${plural(stopped.length, "sandbox", "sandboxes")}: ${stopped.join(", ")}.` : "No sandbox was stopped."),
    paused.length > 0 && h("p", {}, `Paused ${plural(paused.length, "schedule")}, which you can resume under Schedules.`),
    halted.memory_changes > 0 && h("p", {}, `Left ${plural(halted.memory_changes, "memory change")} for you to review under Memory.`),
    failed.map(([name, why]) => notice("bad", `${name} did not stop, but its network stays cut`, why)),
  ]);
}

const ask = () => dialog("Stop everything?",
  h("p", {}, "This cuts every sandbox off the network at once, stops them all, and pauses your schedules. Their files stay, and you can start them again."),
  "Stop all now", stopAll, "danger");

export const stopButton = () => h("button", { class: "stop", onclick: ask }, icon("stop"), "Stop everything");
