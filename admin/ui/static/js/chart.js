// A small live line chart.

import { h, svg } from "./dom.js";
import { duration, measure } from "./format.js";

/** @import { Point } from "./traffic.js" */
/** @typedef {{label: string, field: Exclude<keyof Point, "time">, tone: string}} Series */

const MIN_SPAN_MS = 30_000;

/**
 * @param {string} title
 * @param {string} unit
 * @param {Point[]} points oldest first
 * @param {Series[]} series
 */
export function chart(title, unit, points, series) {
  const end = points.at(-1)?.time ?? 0;
  const span = Math.max(MIN_SPAN_MS, end - (points[0]?.time ?? 0));
  const top = roundUp(Math.max(0, ...series.flatMap(({ field }) => points.map((point) => point[field] ?? 0))));

  // The drawing is 100 by 100, and CSS stretches it to the card.
  const plots = series.map(({ field, tone }) => {
    const known = points.filter((point) => point[field] !== null);
    const xs = known.map((point) => (100 - (100 * (end - point.time)) / span).toFixed(2));
    const line = known.map((point, i) => `${xs[i]},${(100 - (100 * (point[field] ?? 0)) / top).toFixed(2)}`).join(" ");
    return svg("g", { class: tone },
      known.length > 0 && svg("polygon", { points: `${xs[0]},100 ${line} ${xs.at(-1)},100` }),
      known.length > 0 && svg("polyline", { points: `${line} ${line.split(" ").at(-1)}` })); // twice, so that a lone point shows
  });
  const isBlank = series.every(({ field }) => points.every((point) => point[field] === null));

  return h("figure", { class: "card chart" },
    h("figcaption", {}, h("h2", {}, title), h("span", { class: "muted" }, unit)),
    h("dl", { class: "legend" }, series.map(({ label, field, tone }) => {
      const latest = points.findLast((point) => point[field] !== null)?.[field];
      return h("div", { class: tone }, h("dt", {}, label), h("dd", {}, typeof latest === "number" ? measure(latest) : "–"));
    })),
    h("div", { class: "plot", "aria-hidden": "true" },
      h("div", { class: "axis-y" }, [top, top / 2, 0].map((value) => h("span", {}, measure(value)))),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }), plots.reverse()),
      h("div", { class: "axis-x" }, h("span", {}, `${duration(span)} ago`), h("span", {}, "now")),
      isBlank && h("p", { class: "blank" }, points.length === 0 ? "Measuring…" : "No jobs since this page opened")));
}

/**
 * Returns a round top for an axis that must reach value.
 * @param {number} value
 */
function roundUp(value) {
  if (value <= 0) return 1;
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10);
}
