// The Requests view and its DLQ tab.

import { APIError, get, withQuery } from "../api.js";
import { actOnMany } from "../bulk.js";
import { h, patch } from "../dom.js";
import { failure, loading, placeholder, stale } from "../feedback.js";
import { filterForm, filtersInAddress } from "../filters.js";
import { count, plural } from "../format.js";
import { icon } from "../icons.js";
import { poll } from "../poll.js";
import { causeTable } from "./causes.js";
import { requestTable } from "./rows.js";

/** @import { Target } from "../bulk.js" */
/** @import { Cause, Filters, Listing } from "../types.js" */
/** @typedef {{listing: Listing, causes: Cause[]}} Results */

/** How long rows keep still after the pointer moves over them, so that a click lands where it was aimed. */
const AIMING_MS = 2000;

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 * @param {"requests" | "dlq"} tab
 */
export function showRequests(root, signal, tab) {
  document.title = `${tab === "dlq" ? "DLQ" : "Requests"} · relay`;
  const list = new RequestList(signal, tab);
  root.append(
    h("h1", {}, "Requests"),
    h("nav", { class: "tabs", "aria-label": "Requests" },
      h("a", { href: "/ui/requests", "aria-current": tab === "requests" && "page" }, "All requests"),
      h("a", { href: "/ui/dlq", "aria-current": tab === "dlq" && "page" }, "Dead letter queue")),
    filterForm(list.filters, tab === "requests", (filters) => list.filter(filters)),
    list.element);
}

class RequestList {
  element = h("div", { class: "page" });
  filters = filtersInAddress();
  #cursor = new URLSearchParams(location.search).get("cursor") ?? "";
  /** @type {?Results} */
  #results = null;
  /** @type {Set<string>} ids, all of them on the page */
  #selected = new Set();
  #pointerMovedAt = -Infinity;
  /** Whether the next results replace the rows even if the user is at them. */
  #mustUpdate = true;
  /** Whether refreshes bring new counts but leave the rows. */
  #isHeld = false;
  #tab;
  #refresh;

  /**
   * @param {AbortSignal} signal
   * @param {"requests" | "dlq"} tab
   */
  constructor(signal, tab) {
    this.#tab = tab;
    this.element.onpointermove = ({ target }) => {
      if (target instanceof Element && target.closest(".requests")) this.#pointerMovedAt = performance.now();
    };
    this.#refresh = poll(signal, () => this.#load(), (results) => this.#take(results), (error) => this.#render(error));
    this.#render();
  }

  /** @param {Filters} filters */
  filter(filters) {
    history.pushState(null, "", withQuery(location.pathname, filters));
    this.filters = filters;
    this.#cursor = "";
    this.#results = null;
    this.#reload();
  }

  #reload() {
    this.#selected.clear();
    this.#mustUpdate = true;
    this.#render();
    return this.#refresh();
  }

  /** @returns {Promise<Results>} */
  async #load() {
    const [listing, summary] = await Promise.all([
      get(this.#tab, this.#cursor ? { ...this.filters, cursor: this.#cursor } : this.filters),
      this.#tab === "dlq" ? get("dlq/summary", this.filters) : { items: [] },
    ]);
    return { listing, causes: summary.items };
  }

  /** @param {Results} results */
  #take({ listing, causes }) {
    const shown = this.#results?.listing;
    this.#isHeld = !this.#mustUpdate && this.#isInUse();
    this.#mustUpdate = false;
    this.#results = { causes, listing: shown && this.#isHeld ? { ...shown, total: listing.total } : listing };
    this.#render();
  }

  /** Says whether new rows would pull something from under the user. */
  #isInUse() {
    const table = this.element.querySelector(".requests");
    const text = getSelection();
    return table !== null && (
      this.#selected.size > 0 ||
      table.querySelector(":focus-visible") !== null ||
      (text !== null && !text.isCollapsed && text.containsNode(table, true)) ||
      performance.now() - this.#pointerMovedAt < AIMING_MS);
  }

  /** @param {unknown} [error] */
  #render(error) {
    if (!this.#results) {
      const isRefused = error instanceof APIError && error.status === 400;
      if (isRefused) patch(this.element, placeholder("alert", "These filters are not valid", h("p", {}, error.message), this.#clearLink()));
      else patch(this.element, error ? failure(error, () => this.#reload()) : loading());
      return;
    }
    const { listing, causes } = this.#results;
    patch(this.element,
      Boolean(error) && stale(error),
      causes.length > 0 && causeTable(causes, this.filters, (action, target) => this.#act(action, target)),
      listing.items.length === 0 ? this.#nothing() : h("section", { class: "card", "data-key": "list" },
        this.#toolbar(listing),
        requestTable(listing.items, this.#selected, (ids, on) => this.#select(ids, on)),
        this.#pager(listing)));
  }

  /** @param {Listing} listing */
  #toolbar({ total }) {
    const ids = [...this.#selected];
    const { status, ...filters } = this.filters;
    const listsDead = this.#tab === "dlq" || status === "dlq" || status === "failed";
    const target = ids.length > 0 ? { ids } : { filters };
    const which = ids.length > 0 ? "selected" : Object.keys(this.filters).length > 0 ? "all matching" : "all";
    return h("header", { class: "toolbar" },
      h("h2", {}, ids.length > 0 ? `${count(ids.length)} of ${count(total)} selected` : plural(total, this.#tab === "dlq" ? "dead job" : "request")),
      h("span", { class: `pulse ${this.#isHeld ? "neutral" : "success"}`, title: "Rows keep still while you select or point at them" }, this.#isHeld ? "Held" : "Live"),
      (listsDead || ids.length > 0) && h("div", { class: "actions" },
        ids.length > 0
          ? h("button", { class: "quiet", "data-key": "clear", onclick: () => this.#select(ids, false) }, "Clear selection")
          : h("a", { class: "button quiet", "data-key": "export", href: withQuery("/api/v1/dlq/export", filters), download: "dlq.jsonl" }, icon("download"), "Export"),
        h("button", { onclick: () => this.#act("discard", target) }, `Discard ${which}`),
        h("button", { class: "primary", onclick: () => this.#act("replay", target) }, icon("replay"), `Replay ${which}`)));
  }

  /** @param {Listing} listing */
  #pager({ items, total, next_cursor }) {
    return Boolean(this.#cursor || next_cursor) && h("footer", { class: "toolbar" },
      h("span", { class: "muted" }, `Showing ${count(items.length)} of ${count(total)}`),
      h("div", { class: "actions" },
        this.#cursor && h("a", { class: "button", href: withQuery(location.pathname, this.filters) }, "← Newest"),
        next_cursor && h("a", { class: "button", href: withQuery(location.pathname, { ...this.filters, cursor: next_cursor }) }, "Older →")));
  }

  #nothing() {
    if (this.#cursor) {
      return placeholder("inbox", "Nothing is left on this page", h("a", { class: "button", href: withQuery(location.pathname, this.filters) }, "Show the newest"));
    }
    if (Object.keys(this.filters).length > 0) {
      return placeholder("search", "Nothing matches these filters", h("p", {}, "Whatever comes to match them will appear here."), this.#clearLink());
    }
    if (this.#tab === "dlq") {
      return placeholder("check", "The dead letter queue is empty", h("p", {}, "A job that runs out of attempts waits here until you replay or discard it."));
    }
    return placeholder("inbox", "No requests yet",
      h("p", {}, "Send a job to one of your routes on relay's server port, and it will appear here."),
      h("pre", { class: "code" }, `curl http://localhost:8080/api/v1/jobs/ROUTE -d '{"hello": "world"}'`));
  }

  #clearLink() {
    return h("a", { class: "button", href: location.pathname }, "Clear filters");
  }

  /**
   * @param {string[]} ids
   * @param {boolean} on
   */
  #select(ids, on) {
    for (const id of ids) {
      if (on) this.#selected.add(id);
      else this.#selected.delete(id);
    }
    this.#isHeld ||= on;
    this.#render();
  }

  /**
   * @param {"replay" | "discard"} action
   * @param {Target} target
   */
  async #act(action, target) {
    if (await actOnMany(action, target)) await this.#reload();
  }
}
