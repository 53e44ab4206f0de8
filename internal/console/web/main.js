// Starts the console: signs in, then shows the page that the address names.
import { storedKey } from "./lib/api.js";
import { shell } from "./shell.js";
import { redeem, signIn } from "./pages/sign-in.js";
import { applyTheme } from "./theme.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
let showing = new AbortController();

function show(why = "") {
  showing.abort();
  showing = new AbortController();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  app.replaceChildren(storedKey() ? shell(showing.signal) : signIn(why, show));
  app.querySelector("input[autofocus]")?.closest("input")?.focus();
}

async function start() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return show();
  showing.abort();
  history.replaceState(null, "", location.pathname + "#/sandboxes");
  show(await redeem(code));
}

applyTheme();
addEventListener("signed-out", (event) => show(/** @type {CustomEvent<string>} */ (event).detail));
addEventListener("hashchange", () => location.hash.startsWith("#code=") && start());
start();
