// The DLQ grouped by cause: a route, and what its upstream last answered.

import { withQuery } from "../api.js";
import { h, svg } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { describeCode, toneOfCode } from "../labels.js";

/** @import { Target } from "../bulk.js" */
/** @import { Cause, Filters } from "../types.js" */

/**
 * @param {Cause[]} causes
 * @param {Filters} filters
 * @param {(action: "replay" | "discard", target: Target) => unknown} act
 */
export function causeTable(causes, filters, act) {
  const largest = causes.reduce((most, cause) => Math.max(most, cause.count), 1);
  return h("section", { class: "card", "data-key": "causes" },
    h("header", {}, h("h2", {}, "Failures by cause")),
    h("table", { class: "causes" },
      h("thead", {}, h("tr", {},
        h("th", {}, "Cause"), h("th", {}, "Route"), h("th", { class: "number" }, "Jobs"), h("td", { class: "share" }),
        h("th", { class: "number" }, "Outcome unknown"), h("th", {}, h("span", { class: "unseen" }, "Actions")))),
      h("tbody", {}, causes.map((cause) => {
        const narrowed = { ...filters, route: cause.route, status_code: String(cause.status_code) };
        const name = `${describeCode(cause.status_code)} on ${cause.route}`;
        return h("tr", { "data-key": name },
          h("td", { class: "lead" }, h("a", { class: "name", href: withQuery("/ui/dlq", narrowed) }, describeCode(cause.status_code))),
          h("td", { "data-label": "Route" }, cause.route),
          h("td", { class: "number", "data-label": "Jobs" }, count(cause.count)),
          h("td", { class: "share" }, svg("svg", { class: toneOfCode(cause.status_code), "aria-hidden": "true" },
            svg("rect", { width: `${Math.max(3, (100 * cause.count) / largest)}%`, height: "100%", rx: 3 }))),
          h("td", { class: "number", "data-label": "Unknown" },
            h("span", { class: cause.outcome_unknown > 0 ? "tinted warning" : "muted" }, count(cause.outcome_unknown))),
          h("td", { class: "lead number" }, h("div", { class: "actions" },
            h("button", { class: "small", "aria-label": `Replay ${name}`, onclick: () => act("replay", { filters: narrowed }) }, icon("replay"), "Replay"),
            h("button", { class: "small", "aria-label": `Discard ${name}`, onclick: () => act("discard", { filters: narrowed }) }, "Discard"))));
      }))));
}
