// The filters of a list. The page's address is their only store, so any list can be shared as a link.

import { get } from "./api.js";
import { field } from "./dialog.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { STATUSES, describeCode } from "./labels.js";

/** @import { Filters, Route } from "./types.js" */

const TIMES = Object.freeze({ since: "Created from", until: "Created before", dead_since: "Died from", dead_until: "Died before" });
const NAMES = Object.freeze(["route", "status", "status_code", "q", ...Object.keys(TIMES)]);

/** @returns {Filters} */
export function filtersInAddress() {
  const given = [...new URLSearchParams(location.search)].filter(([name, value]) => NAMES.includes(name) && value);
  return Object.fromEntries(given.map(([name, value]) => [name, name === "status" ? value.toLowerCase() : value]));
}

/**
 * Says in words which dead jobs the filters pick.
 * @param {Filters} filters
 */
export function describeFilters(filters) {
  const terms = [
    filters.route && `on ${filters.route}`,
    filters.status_code && `last result “${describeCode(Number(filters.status_code))}”`,
    filters.q && `mentioning “${filters.q}”`,
    ...Object.entries(TIMES).map(([name, label]) => filters[name] && `${label.toLowerCase()} ${filters[name]}`),
  ].filter(Boolean);
  return terms.length > 0 ? `All dead jobs ${terms.join(", ")}` : "Every job in the DLQ, on all routes";
}

/**
 * Builds the form once. Refreshes never touch it, so nothing disturbs typing.
 * @param {Filters} filters
 * @param {boolean} withStatus
 * @param {(filters: Filters) => void} onChange
 */
export function filterForm(filters, withStatus, onChange) {
  const times = h("div", { class: "times", id: "times", hidden: !Object.keys(TIMES).some((name) => filters[name]) },
    Object.entries(TIMES).map(([name, label]) =>
      field(label, h("input", { type: "datetime-local", step: 1, name, value: toLocalInput(filters[name]) }))));

  /** @param {Event} event */
  function change({ target }) {
    const { name, value } = /** @type {HTMLInputElement} */ (target);
    const { [name]: _, ...others } = filters;
    const text = name in TIMES && value ? new Date(value).toISOString() : value.trim();
    if (text === (filters[name] ?? "")) return;
    filters = text ? { ...others, [name]: text } : others;
    onChange(filters);
  }

  /** @param {Event} event */
  function toggleTimes({ currentTarget }) {
    times.hidden = !times.hidden;
    /** @type {Element} */ (currentTarget).ariaExpanded = String(!times.hidden);
  }

  // A search can scan the disk, so it waits for Enter; emptying the box needs none.
  const search = h("input", { type: "search", name: "q", placeholder: "Search id, path or error", "aria-label": "Search" });
  search.value = filters.q ?? "";
  search.oninput = (event) => search.value || change(event);

  return h("form", { class: "filters", role: "search", onchange: change, onsubmit: (event) => event.preventDefault() },
    withStatus && statusPicker(filters.status ?? ""),
    h("div", { class: "filter-row" },
      h("label", { class: "search-box" }, icon("search"), search),
      routePicker(filters.route ?? ""),
      h("input", {
        type: "number", name: "status_code", min: 0, max: 999, value: filters.status_code,
        placeholder: "Status code", "aria-label": "Last status code", title: "The last attempt's status code; 0 is no response",
      }),
      h("button", { type: "button", "aria-controls": "times", "aria-expanded": String(!times.hidden), onclick: toggleTimes }, icon("clock"), "Time")),
    times);
}

/** @param {string} chosen */
function statusPicker(chosen) {
  return h("div", { class: "pills", role: "radiogroup", "aria-label": "Status" },
    ["", ...Object.keys(STATUSES)].map((status) =>
      h("label", { title: status === "failed" && "Failed sync calls and dead jobs" },
        h("input", { type: "radio", name: "status", value: status, checked: status === chosen }),
        (status || "all").toUpperCase())));
}

/** @param {string} chosen */
function routePicker(chosen) {
  const select = h("select", { name: "route", "aria-label": "Route" },
    h("option", { value: "" }, "All routes"),
    chosen && h("option", { value: chosen, selected: true }, chosen));
  get("routes").then(
    (/** @type {{items: Route[]}} */ { items }) =>
      select.append(...items.filter(({ name }) => name !== chosen).map(({ name }) => h("option", {}, name))),
    () => {}, // the list below the form reports the same failure
  );
  return select;
}

/** @param {string | undefined} time RFC 3339 */
function toLocalInput(time) {
  const date = new Date(time ?? NaN);
  if (Number.isNaN(date.getTime())) return undefined;
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
