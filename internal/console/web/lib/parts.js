// The pieces that pages are made of.
import { div, h, span } from "./dom.js";
import { codePoint, relative, sentence, unseen } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */

/** Shows text with its hidden characters spelled out. @param {string} text */
export const exact = (text = "") => h("bdi", {}, text.split(unseen).map((part, i) => (i % 2 ? span("unseen", codePoint(part)) : part)));

/** @param {string} text */
export const mono = (text) => span("mono", exact(text));

/** @param {Child} text */
export const muted = (text) => span("muted", text);

/** For a name that may be longer than its column deserves. @param {string} text */
export const shortened = (text) => h("span", { class: "shortened", title: text }, text);

/** @param {Child} first @param {Child} second */
export const stacked = (first, second) => [div("first", first), second ? div("second", second) : null];

/** @param {string | null | undefined} time */
export const when = (time) =>
  time && !time.startsWith("0001") ? h("time", { datetime: time, title: new Date(time).toLocaleString() }, relative(time)) : muted("—");

/** @param {string} page @param {string} id */
export const route = (page, id) => `#/${page}/${encodeURIComponent(id)}`;

/** @param {string} name */
export const sandboxLink = (name) => h("a", { href: route("sandboxes", name) }, name);

/** @type {Record<string, string>} */
const tones = {
  running: "good", active: "good", allowed: "good", succeeded: "good", added: "good", done: "good",
  paused: "warn", waiting: "warn", edited: "warn", creating: "warn", skipped: "warn", stale: "warn",
  failed: "bad", blocked: "bad", denied: "bad", refused: "bad", removed: "bad", timed_out: "bad", error: "bad",
};

/** @param {string} state */
export const status = (state) => span(`status ${Object.hasOwn(tones, state) ? tones[state] : ""}`, sentence(state));

/** @param {Child} text */
export const tag = (text) => span("tag", text);

/** @param {Child} title @param {Child} about @param {Child[]} actions */
export const heading = (title, about, ...actions) =>
  h("header", { class: "heading" }, div("titles", h("h1", {}, title), h("p", {}, about)), div("actions", ...actions));

/** @param {string} title @param {Child} body @param {Child[]} actions */
export const card = (title, body, ...actions) =>
  h("section", { class: "card", "data-key": title }, title && h("header", {}, h("h2", {}, title), div("actions", ...actions)), body);

/** @param {import("./icons.js").Icon} picture @param {string} title @param {string} advice */
export const empty = (picture, title, advice, command = "") =>
  div("empty", icon(picture), h("h3", {}, title), h("p", {}, advice), command && h("code", {}, command));

/** @param {string} text */
export const none = (text) => h("p", { class: "none" }, text);

/** @param {string} tone @param {string} title @param {Child} detail @param {Child[]} actions */
export const notice = (tone, title, detail, ...actions) =>
  h("div", { class: "notice " + tone, role: tone === "bad" ? "alert" : "status" },
    icon(tone === "good" ? "approvals" : "problem"), div("grow", h("strong", {}, exact(title)), detail ? div("", detail) : null), ...actions);

/** @param {unknown} error @param {Child[]} actions */
export const problem = (error, ...actions) =>
  notice("bad", sentenceOf(error instanceof Error ? error.message : String(error)), error instanceof Error && "hint" in error && sentenceOf(String(error.hint)), ...actions);

/** @param {string} text */
const sentenceOf = (text) => text.replace(/^(?!sbx)[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());

/** @param {[string, Child][]} pairs */
export const facts = (pairs) => h("dl", { class: "facts" }, pairs.filter(([, value]) => value).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/** @param {[string, string][]} pairs */
export const figures = (pairs) => h("dl", { class: "figures" }, pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/** @param {string} label @param {number} used @param {number} limit */
export const meter = (label, used, limit) => h("progress", { class: used >= limit * 0.9 ? "full" : undefined, "aria-label": label, max: limit, value: used });

/** @param {string} label @param {Child} control */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** @param {[string, string][]} choices pairs of value and label */
export const options = (choices) => choices.map(([value, label]) => h("option", { value, "data-key": value }, label));

/**
 * A column is its title, its cell and perhaps a class.
 * @template T @param {T[]} rows @param {(row: T) => string} key @param {[string, (row: T) => Child, string?][]} columns
 */
export const table = (rows, key, columns) =>
  div("scroll", h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title || span("offscreen", "Actions"))))),
    h("tbody", {}, rows.map((row) =>
      h("tr", { "data-key": key(row) }, columns.map(([title, cell, kind]) => h("td", { class: title ? kind : "buttons", "data-title": title }, cell(row))))))));
