// One request: what became of each attempt, what was sent, and what can be done about it.

import { cancel, discard, editAndReplay, replay } from "../actions.js";
import { APIError, get, withQuery } from "../api.js";
import { h, patch } from "../dom.js";
import { failure, loading, notice, placeholder, stale } from "../feedback.js";
import { count, localTime } from "../format.js";
import { icon } from "../icons.js";
import { OUTCOME_UNKNOWN, describeReason, statusBadge } from "../labels.js";
import { bodyPanel } from "../payload.js";
import { poll } from "../poll.js";
import { timeline } from "./timeline.js";

/** @import { Child } from "../dom.js" */
/** @import { RequestRecord } from "../types.js" */
/** @typedef {(job: RequestRecord) => Promise<unknown>} Action */

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 * @param {string} id as it is in the address, still encoded
 */
export function showDetail(root, signal, id) {
  document.title = `${id} · relay`;
  /** @type {?RequestRecord} */
  let record = null;
  let raw = false;
  let isActing = false;

  /** @param {unknown} [error] */
  function render(error) {
    const isGone = error instanceof APIError && (error.status === 404 || error.status === 400);
    if (isGone) patch(root, notFound());
    else if (!record) patch(root, error ? failure(error, refresh) : loading());
    else patch(root, heading(record, run), Boolean(error) && stale(error), notices(record), columns(record, raw, toggleRaw));
  }

  function toggleRaw() {
    raw = !raw;
    render();
  }

  /** @param {Action} action */
  async function run(action) {
    if (isActing || !record) return;
    isActing = true;
    await action(record);
    await refresh();
    isActing = false;
  }

  const refresh = poll(signal, () => get(`requests/${id}`), (reply) => {
    record = reply;
    render();
  }, render);
  render();
}

function notFound() {
  return placeholder("search", "No request has this id",
    h("p", {}, "Check the id. A finished request is also forgotten once newer ones fill the request log (storage.history_entries)."),
    h("a", { class: "button", href: "/ui/requests" }, "Show all requests"));
}

/**
 * @param {RequestRecord} record
 * @param {(action: Action) => unknown} run
 */
function heading(record, run) {
  const isDead = record.status === "dlq";
  const isWaiting = record.status === "queued" || record.status === "retrying";
  return h("header", { class: "heading", "data-key": "heading" },
    h("div", { class: "stack" },
      h("nav", { class: "crumbs", "aria-label": "Breadcrumb" },
        isDead ? h("a", { href: "/ui/dlq" }, "Dead letter queue") : h("a", { href: "/ui/requests" }, "Requests"),
        " / ", h("span", { class: "mono" }, record.id)),
      h("h1", {}, h("span", { class: "method" }, record.method), ` ${record.route} `, statusBadge(record.status))),
    isDead && h("div", { class: "actions", "data-key": "dead" },
      h("button", { onclick: () => run(discard) }, icon("trash"), "Discard"),
      h("button", { onclick: () => run(editAndReplay) }, icon("edit"), "Edit and replay"),
      h("button", { class: "primary", onclick: () => run(replay) }, icon("replay"), "Replay Delivery")),
    isWaiting && h("div", { class: "actions", "data-key": "waiting" },
      h("button", { onclick: () => run(cancel) }, icon("close"), "Cancel job")));
}

/** @param {RequestRecord} record */
function notices({ status, waiting_for, outcome_unknown }) {
  return [
    waiting_for && notice("info", "Why it waits:", describeReason(waiting_for).explanation),
    outcome_unknown && status !== "delivered" && notice("warning", "Outcome unknown.", OUTCOME_UNKNOWN),
  ];
}

/**
 * @param {RequestRecord} record
 * @param {boolean} raw
 * @param {() => void} toggleRaw
 */
function columns(record, raw, toggleRaw) {
  const headers = Object.entries(record.headers ?? {});
  const hasPayload = ["queued", "delivering", "retrying", "dlq"].includes(record.status);
  return h("div", { class: "columns", "data-key": "columns" },
    h("div", { class: "page" }, panel("Timeline", timeline(record))),
    h("div", { class: "page" },
      panel("Details", facts("", [
        ["Route", h("a", { href: withQuery("/ui/requests", { route: record.route }) }, record.route)],
        ["Path", record.path && h("span", { class: "mono" }, record.path)],
        ["Kind", record.mode === "sync" ? "Sync call" : "Job"],
        ["Created", localTime(record.created_at)],
        ["Attempts", count(record.attempt_count)],
        ["Order key", record.order_key],
      ])),
      panel("Payload", hasPayload ? [
        headers.length > 0 && h("div", { class: "stack" }, h("h3", {}, "Headers"), facts("mono", headers)),
        bodyPanel(record, raw, toggleRaw),
      ] : h("p", { class: "muted" }, "relay keeps headers and bodies only while a job is waiting or dead."))));
}

/**
 * @param {string} title
 * @param {Child} content
 */
function panel(title, content) {
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, title)), h("div", { class: "panel" }, content));
}

/**
 * @param {string} style
 * @param {[name: string, value: Child][]} pairs those without a value are left out
 */
function facts(style, pairs) {
  return h("dl", { class: `facts ${style}` }, pairs.map(([name, value]) => Boolean(value) && [h("dt", {}, name), h("dd", {}, value)]));
}
