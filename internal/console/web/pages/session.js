import { attempt, button, careful, live, refresh } from "../lib/actions.js";
import { get, post } from "../lib/api.js";
import { div, h, patch, span } from "../lib/dom.js";
import { compact } from "../lib/format.js";
import { empty, exact, heading, muted, notice, sandboxLink, status } from "../lib/parts.js";
import { follow } from "../lib/stream.js";
import { Conversation } from "./conversation.js";

/** @type {Page} */
export function session(signal, id) {
  const path = "/v1/sessions/" + encodeURIComponent(id);
  /** @param {object} event */
  const send = (event) => post(path + "/events", { events: [event] });
  const talk = new Conversation(send);
  const log = h("div", { class: "conversation", role: "log", "aria-label": "Conversation" });
  const state = div("state grow");
  const input = h("textarea", { rows: 2, "aria-label": "Message", placeholder: "Message the agent", required: true });
  const submit = h("button", { class: "primary" }, "Send");
  const interrupt = button("Interrupt", () => send({ type: "user.interrupt" }));
  const composer = h("form", { class: "composer", hidden: true }, input, div("actions", state, interrupt, submit));
  let shown = 200, connected = true, frame = 0, pinned = true;

  function draw() {
    if (signal.aborted) return;
    const held = log.contains(document.activeElement);
    const earlier = () => {
      shown += 200;
      pinned = false;
      draw();
    };
    patch(log,
      talk.entries.length > shown && button("Show earlier", earlier),
      talk.entries.length ? talk.draw(shown) : empty("sessions", "Nothing said yet", "The agent's answers and tool calls appear here as they happen."),
      !connected && notice("warn", "Reconnecting", "Nothing is lost: the conversation carries on where it broke off."));
    patch(state, talk.asking.length ? span("status warn", "Your turn") : talk.running ? span("status good working", "Working") : muted("Enter sends, Shift+Enter adds a line"));
    interrupt.hidden = !talk.running && !talk.asking.length;
    submit.disabled = talk.asking.length > 0;
    if (held && !log.contains(document.activeElement)) input.focus({ preventScroll: true });
  }
  const redraw = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  };

  composer.onsubmit = (event) => {
    event.preventDefault();
    const text = input.value;
    if (!text.trim() || submit.disabled) return;
    attempt(submit, async () => {
      await send({ type: "user.message", content: [{ type: "text", text }] });
      if (input.value.startsWith(text)) input.value = input.value.slice(text.length);
      pinned = true;
    });
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  };
  follow(path + "/events/stream", signal, (events) => {
    events.forEach((event) => talk.add(event));
    if (events.some(({ type }) => type.startsWith("session."))) refresh();
    redraw();
  }, (now) => {
    connected = now;
    redraw();
  });

  const top = live(signal, async () => {
    /** @type {Session} */
    const s = await get(path);
    const over = s.status === "terminated";
    composer.hidden = over;
    return heading(
      [exact(s.title || "Untitled session"), status(s.archived_at ? "archived" : talk.asking.length ? "waiting" : s.status)],
      [exact(s.agent.name), s.sandbox && !over && [" in ", sandboxLink(s.sandbox)], ` · ${compact(s.usage?.input_tokens ?? 0)} tokens in, ${compact(s.usage?.output_tokens ?? 0)} out`],
      !s.archived_at && careful("Archive", "Archive this session?", "Its sandbox is removed. The conversation and its published files stay.", () => post(path + "/archive")));
  }, 10);

  // The page follows the conversation's end, until the reader scrolls up or opens a call.
  const chat = div("chat", top, log, composer), page = document.documentElement;
  let before = 0;
  addEventListener("scroll", () => {
    pinned = page.scrollHeight - scrollY - page.clientHeight < 60 || (pinned && scrollY >= before);
    before = scrollY;
  }, { signal });
  log.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("summary")) pinned = false;
  });
  const growth = new ResizeObserver(() => pinned && scrollTo(0, page.scrollHeight));
  growth.observe(chat);
  signal.addEventListener("abort", () => growth.disconnect());
  return chat;
}
