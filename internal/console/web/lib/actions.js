// Buttons, dialogs and the refreshing of what they change.
import { div, h, patch } from "./dom.js";
import { notice, problem } from "./parts.js";

/** @import { Child } from "./dom.js" */

export const refresh = () => dispatchEvent(new Event("refresh"));

/** @param {HTMLElement} message */
function show(message, seconds = 5) {
  message.append(h("button", { class: "quiet", "aria-label": "Close this message", onclick: () => message.remove() }, "×"));
  const shelf = document.getElementById("toasts");
  shelf?.append(message);
  if (shelf && shelf.children.length > 3) shelf.firstChild?.remove();
  setTimeout(() => message.remove(), seconds * 1000);
}

/** @param {string} text */
export const toast = (text) => show(notice("good", text, ""));

/**
 * Runs work once at a time. The control is marked busy and not disabled, which would drop its focus.
 * @param {Element} control @param {() => unknown} work @param {(error: unknown) => void} failed
 */
export async function attempt(control, work, failed = (error) => show(problem(error), 20)) {
  if (control.hasAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  try {
    await work();
  } catch (error) {
    failed(error);
  } finally {
    control.removeAttribute("aria-busy");
    refresh();
  }
}

/** The second half of a double click is ignored, since another row's button may have moved under it. @param {string} label @param {() => unknown} work */
export const button = (label, work, kind = "") =>
  h("button", { type: "button", class: kind, "data-key": label, onclick: (event) => event.detail > 1 || attempt(event.currentTarget, work) }, label);

/**
 * Opens a dialog, which stays open with the error if its work fails. Without work, it only tells.
 * @param {string} title @param {Child} body @param {string} [verb] @param {() => unknown} [work]
 */
export function dialog(title, body, verb, work, kind = "primary") {
  const trouble = div("trouble");
  const submit = h("button", { class: kind }, verb);
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    attempt(submit, async () => {
      await work?.();
      element.close();
    }, (error) => (element.open ? patch(trouble, problem(error)) : show(problem(error), 20)));
  };
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() },
    h("form", { onsubmit }, h("h2", {}, title), body, trouble,
      div("actions", h("button", { type: "button", onclick: () => element.close() }, work ? "Cancel" : "Close"), work && submit)));
  document.body.append(element);
  element.showModal();
}

/** A button that asks first. @param {string} label @param {string} question @param {string} effect @param {() => unknown} work */
export const careful = (label, question, effect, work) => button(label, () => dialog(question, h("p", {}, effect), label, work, "danger"), "quiet");

/**
 * Calls work now, at intervals while the tab is seen, and after every action; never twice at once.
 * @param {AbortSignal} signal @param {() => Promise<void>} work
 */
export function poll(signal, work, seconds = 3) {
  let busy = false, again = false, timer = 0;
  async function run() {
    again = busy;
    if (busy || signal.aborted) return;
    clearTimeout(timer);
    busy = true;
    await work();
    busy = false;
    timer = setTimeout(() => document.hidden || run(), again ? 0 : seconds * 1000);
  }
  addEventListener("refresh", run, { signal });
  document.addEventListener("visibilitychange", run, { signal });
  run();
}

/**
 * An element that keeps itself up to date. After a failure it keeps what it last showed, below the error.
 * @param {AbortSignal} signal @param {() => Promise<Child>} load
 */
export function live(signal, load, seconds = 3) {
  const trouble = div("trouble");
  const content = div("stack", h("div", { class: "loading", role: "status", "aria-label": "Loading" }, div(""), div(""), div("")));
  poll(signal, async () => {
    try {
      const children = await load();
      const held = content.contains(document.activeElement);
      patch(content, children);
      patch(trouble);
      // When the focused row goes, the keyboard carries on from here and not from the top.
      if (held && !content.contains(document.activeElement)) content.focus({ preventScroll: true });
    } catch (error) {
      content.querySelector(":scope > .loading")?.remove();
      patch(trouble, problem(error, button("Try again", refresh)));
    }
  }, seconds);
  content.tabIndex = -1;
  return div("stack", trouble, content);
}
