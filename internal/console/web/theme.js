import { h, span } from "./lib/dom.js";
import { icon } from "./lib/icons.js";

const themes = ["system", "light", "dark"];
const current = () => localStorage.getItem("sbx-theme") ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = current();
}

export function themeToggle() {
  const label = span("label", "Theme: " + current());
  const onclick = () => {
    localStorage.setItem("sbx-theme", themes[(themes.indexOf(current()) + 1) % themes.length]);
    label.textContent = "Theme: " + current();
    applyTheme();
  };
  return h("button", { class: "quiet", onclick }, icon("theme"), label);
}
