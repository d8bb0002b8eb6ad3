// Decisions over time, as stacked bars.

import { h } from "./dom.js";
import { number, words } from "./parts.js";

/** From the bottom of a bar. @type {Ruling[]} */
export const RULINGS = ["allowed", "held", "would_deny", "denied"];
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "short" });

/** The least round, even number that is not below `value`. @param {number} value */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([2, 4, 6, 8, 10].find((step) => step * unit >= value) ?? 10);
}

/** @param {Counts} counts */
const spoken = (counts) => RULINGS.map((ruling) => `${number(counts[ruling])} ${words(ruling)}`).join(", ");

/** @param {Overview} overview */
export function chart({ bars, start, bar_minutes, total }) {
  const top = ceiling(Math.max(...bars.map((bar) => RULINGS.reduce((sum, ruling) => sum + bar[ruling], 0))));
  const timeOf = (/** @type {number} */ position) => CLOCK.format(Date.parse(start) + position * bar_minutes * 60_000);
  const columns = bars.map((bar, position) => {
    const pieces = RULINGS.filter((ruling) => bar[ruling]).map((ruling) => {
      const piece = h("i", ruling);
      piece.style.height = `${(100 * bar[ruling]) / top}%`;
      return piece;
    });
    return h("div", { title: `${timeOf(position)}: ${spoken(bar)}` }, pieces);
  });
  const times = [0, 0.25, 0.5, 0.75].map((share) => timeOf(share * bars.length));
  return h(
    "div",
    { class: "chart", role: "img", "aria-label": `Since ${timeOf(0)}: ${spoken(total)}` },
    h(
      "div",
      "scale",
      [top, top / 2, 0].map((value) => h("span", {}, number(value))),
    ),
    h("div", "bars", columns),
    h(
      "div",
      "times",
      [...times, "now"].map((time) => h("span", {}, time)),
    ),
  );
}
