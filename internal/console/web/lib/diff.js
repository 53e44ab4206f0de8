import { div, h, span } from "./dom.js";
import { plural } from "./format.js";
import { exact } from "./parts.js";

/** @param {string} text */
const split = (text) => (text ? text.replace(/\n$/, "").split("\n") : []);

/** Compares by lines. Where that would take too long, all of the middle counts as changed. @param {string} before @param {string} after */
export function compare(before, after) {
  const a = split(before), b = split(after);
  let start = 0, end = 0;
  while (start < a.length && a[start] === b[start]) start++;
  while (start + end < Math.min(a.length, b.length) && a.at(-1 - end) === b.at(-1 - end)) end++;
  const n = a.length - start - end, m = b.length - start - end;
  const common = n * m > 1e6 ? null : Array.from({ length: n + 1 }, () => new Uint16Array(m + 1));
  for (let i = n - 1; common && i >= 0; i--) {
    for (let j = m - 1; j >= 0; j--) {
      common[i][j] = a[start + i] === b[start + j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const out = a.slice(0, start).map((line) => [" ", line]);
  for (let i = 0, j = 0; i < n || j < m; ) {
    if (i < n && j < m && a[start + i] === b[start + j]) {
      out.push([" ", a[start + i++]]);
      j++;
    } else if (i < n && (j === m || !common || common[i + 1][j] >= common[i][j + 1])) out.push(["-", a[start + i++]]);
    else out.push(["+", b[start + j++]]);
  }
  return out.concat(a.slice(start + n).map((line) => [" ", line]));
}

/** Shows every changed line, with three around it. @param {string} before @param {string} after */
export function diff(before, after) {
  const all = compare(before, after);
  const rows = [];
  let skipped = 0;
  for (const [i, [sign, line]] of all.entries()) {
    const near = all.slice(Math.max(0, i - 3), i + 4).some(([other]) => other !== " ");
    if (!near) skipped++;
    if (skipped && (near || i === all.length - 1)) rows.push(div("line gap", plural(skipped, "unchanged line")));
    if (!near) continue;
    skipped = 0;
    rows.push(div(`line ${sign === "+" ? "added" : sign === "-" ? "removed" : ""}`, span("sign", sign), exact(line)));
  }
  return h("div", { class: "diff" }, rows.length ? rows : div("line gap", "An empty note"));
}
