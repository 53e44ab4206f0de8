// All DOM is built here. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | readonly (Leaf | readonly (Leaf | readonly Leaf[])[])[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

const handlers = /** @type {const} */ (["onclick", "onchange", "oninput", "onsubmit", "ontoggle"]);
// These say what the user did to an element, which new data must not undo.
const usersOwn = ["open", "aria-busy"];

/** @param {Child[]} children @returns {Node[]} */
function nodes(children) {
  return /** @type {Leaf[]} */ (children.flat(3))
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Child[]} children */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} names @param {Child[]} children */
export const div = (names, ...children) => h("div", { class: names }, ...children);

/** @param {string} names @param {Child[]} children */
export const span = (names, ...children) => h("span", { class: names }, ...children);

/** @param {Node} node */
const identity = (node) => (node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? node.classList[0]}` : "text");

/**
 * Makes parent's children look like these, changing only what differs, so that focus, selection and
 * scrolling survive. An element with a data-key is never reused for another key: the focused
 * "Allow" of one request cannot become that of the next.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = nodes(children).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    if (old) update(old, fresh);
    return old ?? fresh;
  });
  for (const left of spare.values()) left.forEach((node) => node.remove());
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of wanted) {
    // Moving an element would blur it, so the others move around it.
    if (node === next || node.contains(focused)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && !usersOwn.includes(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of handlers) Reflect.set(old, name, Reflect.get(fresh, name));
  if (!fresh.hasAttribute("data-own")) patch(old, [...fresh.childNodes]);
}
