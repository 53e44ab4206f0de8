import { attempt } from "../lib/actions.js";
import { Failure, request, storeKey } from "../lib/api.js";
import { div, h, patch } from "../lib/dom.js";
import { field, notice, problem } from "../lib/parts.js";

/** Trades the code of `sbx console` for a key, or returns why it could not. @param {string} code */
export async function redeem(code) {
  try {
    storeKey((await (await request("POST", "/dashboard/sign-in", { body: { code }, key: "" })).json()).key);
    return "";
  } catch (error) {
    return error instanceof Failure && !error.status ? error.message : "That link has been used or has expired. Run sbx console for a new one.";
  }
}

/** @param {string} why @param {() => void} done */
export function signIn(why, done) {
  document.title = "Sign in · sbx";
  const input = h("input", { type: "password", required: true, autofocus: true, autocomplete: "off" });
  const submit = h("button", { class: "primary" }, "Sign in");
  const trouble = div("trouble", why && notice("warn", why, ""));
  async function check() {
    const key = input.value.trim();
    if (!/^[!-~]+$/.test(key)) throw new Failure("That is not an API key", "make one with: sbx api-key create NAME");
    await request("GET", "/v1/daemon", { key });
    storeKey(key);
    done();
  }
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    attempt(submit, check, (error) => patch(trouble, problem(error)));
  };
  return h("main", { class: "gate" }, h("form", { class: "card", onsubmit },
    h("img", { src: "/dashboard/icon.svg", alt: "" }),
    h("h1", {}, "Welcome to sbx"),
    h("p", {}, "Run ", h("code", {}, "sbx console"), " to open this page signed in. Under ", h("code", {}, "sbx serve"), ", paste an API key, which stays in this tab."),
    trouble, field("API key", input), submit));
}
