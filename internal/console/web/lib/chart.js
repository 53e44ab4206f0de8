import { div, h, span, svg } from "./dom.js";
import { none } from "./parts.js";

/**
 * Stacked bars, one for each day. The bars stretch to any width, and their labels keep their size.
 * @param {string} title @param {string[]} days @param {{name: string, values: number[]}[]} series @param {(n: number) => string} format
 */
export function chart(title, days, series, format) {
  const totals = days.map((_, day) => series.reduce((sum, { values }) => sum + values[day], 0));
  if (!totals.some(Boolean)) return none("None in this period.");
  const most = Math.max(...totals, 2);
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= most) ?? 10);
  const width = 100 / days.length;
  /** @param {string} day */
  const label = (day) => new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
  const bars = days.map((day, i) => {
    let y = 100;
    return svg("g", {}, svg("title", {}, [label(day), ...series.map(({ name, values }) => `${name}: ${format(values[i])}`)].join("\n")),
      svg("rect", { class: "day", x: `${i * width}%`, width: `${width}%`, height: "100%" }),
      series.map(({ values }, colour) => {
        const height = (100 * values[i]) / top;
        y -= height;
        return svg("rect", { class: `series${colour}`, x: `${(i + 0.18) * width}%`, width: `${0.64 * width}%`, y: `${y}%`, height: `${height}%` });
      }));
  });
  return h("figure", { class: "chart" },
    div("y", [top, top / 2, 0].map((n) => span("", format(n)))),
    svg("svg", { class: "bars", role: "img", "aria-label": `${title}: ${format(totals.reduce((a, b) => a + b, 0))} in ${days.length} days` },
      ["0%", "50%", "100%"].map((y) => svg("line", { x1: 0, x2: "100%", y1: y, y2: y })), bars),
    svg("svg", { class: "x", "aria-hidden": "true" },
      [0, days.length >> 1, days.length - 1].map((i) => svg("text", { x: `${(i + 0.5) * width}%`, y: 12 }, label(days[i])))),
    series.length > 1 && h("figcaption", {}, series.map(({ name }, colour) => span(`key series${colour}`, name))));
}
