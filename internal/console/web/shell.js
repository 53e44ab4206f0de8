// What surrounds every page: the navigation and the stop button.
import { poll } from "./lib/actions.js";
import { get, signOut } from "./lib/api.js";
import { div, h, patch, span } from "./lib/dom.js";
import { sentence } from "./lib/format.js";
import { icon } from "./lib/icons.js";
import { card, empty } from "./lib/parts.js";
import { approvals } from "./pages/approvals.js";
import { audit } from "./pages/audit.js";
import { files } from "./pages/files.js";
import { memory } from "./pages/memory.js";
import { sandbox } from "./pages/sandbox.js";
import { sandboxes } from "./pages/sandboxes.js";
import { schedules } from "./pages/schedules.js";
import { secrets } from "./pages/secrets.js";
import { session } from "./pages/session.js";
import { sessions } from "./pages/sessions.js";
import { traffic } from "./pages/traffic.js";
import { usage } from "./pages/usage.js";
import { stopButton } from "./stop.js";
import { themeToggle } from "./theme.js";

/** @type {{group: string, name: import("./lib/icons.js").Icon, page: Page, detail?: Page}[]} */
const places = [
  { group: "Run", name: "sandboxes", page: sandboxes, detail: sandbox },
  { group: "Run", name: "sessions", page: sessions, detail: session },
  { group: "Run", name: "schedules", page: schedules },
  { group: "Govern", name: "approvals", page: approvals },
  { group: "Govern", name: "traffic", page: traffic },
  { group: "Govern", name: "audit", page: audit },
  { group: "Govern", name: "usage", page: usage },
  { group: "Data", name: "files", page: files },
  { group: "Data", name: "memory", page: memory },
  { group: "Data", name: "secrets", page: secrets },
];

function address() {
  try {
    const [, name, id = ""] = location.hash.split("/").map(decodeURIComponent);
    return { name: name || "sandboxes", id };
  } catch {
    return { name: "unknown", id: "" };
  }
}

/** @param {AbortSignal} signal */
export function shell(signal) {
  const nav = h("nav", { "aria-label": "Pages" }), crumbs = div("crumbs"), link = div("link");
  const main = h("main", { tabindex: -1 });
  let waiting = 0, leaving = new AbortController();

  function drawNavigation() {
    const here = address().name;
    document.title = `${waiting ? `(${waiting}) ` : ""}${sentence(here)} · sbx`;
    patch(nav, places.map(({ group, name }, i) => [
      group !== places[i - 1]?.group && div("group", group),
      h("a", { href: "#/" + name, "aria-current": name === here && "page" }, icon(name), sentence(name), name === "approvals" && waiting > 0 && span("count", waiting)),
    ]));
  }

  function open() {
    const { name, id } = address();
    const place = places.find((place) => place.name === name);
    const page = id ? place?.detail : place?.page;
    leaving.abort();
    leaving = new AbortController();
    main.replaceChildren(div("page", page?.(AbortSignal.any([signal, leaving.signal]), id) ?? card("", empty("problem", "No such page", "Choose one from the navigation."))));
    patch(crumbs, place && (id ? [h("a", { href: "#/" + name }, sentence(name)), span("muted", "/"), span("here", id)] : [span("muted", place.group), span("muted", "/"), sentence(name)]));
    drawNavigation();
  }

  addEventListener("hashchange", () => {
    if (signal.aborted) return;
    document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
    open();
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }, { signal });
  open();
  poll(signal, async () => {
    const queue = await get("/v1/policy/approvals").catch(() => null);
    if (signal.aborted) return;
    waiting = queue?.length ?? waiting;
    patch(link, queue ? span("status good", "Connected") : span("status bad", "Not connected"));
    drawNavigation();
  }, 2);

  return div("shell",
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the page"),
    h("aside", {},
      div("brand", h("img", { src: "/dashboard/icon.svg", alt: "" }), "sbx"), nav,
      div("own", themeToggle(), h("button", { class: "quiet", onclick: () => signOut() }, icon("leave"), span("label", "Sign out")))),
    div("body", h("header", { class: "bar" }, crumbs, link, stopButton()), main));
}
