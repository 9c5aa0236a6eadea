// The table of requests.

import { h } from "../dom.js";
import { count, relativeTime } from "../format.js";
import { OUTCOME_UNKNOWN, describeCode, describeReason, errorBeyondCode, statusBadge } from "../labels.js";

/** @import { RequestRecord } from "../types.js" */

/**
 * Dead jobs get a checkbox, since only they can be replayed or discarded.
 * @param {RequestRecord[]} records
 * @param {Set<string>} selected
 * @param {(ids: string[], on: boolean) => void} select
 */
export function requestTable(records, selected, select) {
  /**
   * @param {string[]} ids
   * @param {string} label
   */
  function checkbox(ids, label) {
    const chosen = ids.filter((id) => selected.has(id)).length;
    const checked = chosen === ids.length;
    const box = h("input", { type: "checkbox", "aria-label": label, checked, onchange: () => select(ids, !checked) });
    box.indeterminate = chosen > 0 && !checked;
    return h("label", {}, box);
  }

  const dead = records.filter((record) => record.status === "dlq").map((record) => record.id);
  return h("table", { class: "requests" },
    h("thead", {}, h("tr", {},
      h("td", { class: "pick" }, dead.length > 0 && checkbox(dead, "Select the dead jobs on this page")),
      h("th", { class: "standing" }, "Status"), h("th", {}, "Request"), h("th", {}, "Last result"),
      h("th", { class: "number attempts" }, "Attempts"), h("th", { class: "number when" }, "Created"))),
    h("tbody", {}, records.map((record) =>
      h("tr", { "data-key": record.id, class: selected.has(record.id) && "selected" },
        h("td", { class: "pick" }, record.status === "dlq" && checkbox([record.id], `Select ${record.id}`)),
        h("td", { class: "standing" }, statusBadge(record.status), record.waiting_for && h("small", {}, describeReason(record.waiting_for).brief)),
        h("td", { class: "what" }, h("a", { href: `/ui/requests/${record.id}` },
          h("span", { class: "clip" }, h("span", { class: "method" }, record.method), " ", h("span", { class: "name" }, record.route), record.path),
          h("small", { class: "mono clip" }, record.id, record.mode === "sync" && " · sync"))),
        h("td", { class: "result" }, lastResult(record)),
        h("td", { class: "number attempts" }, count(record.attempt_count)),
        h("td", { class: "number when muted" }, relativeTime(record.created_at))))));
}

/** @param {RequestRecord} record */
function lastResult({ attempt_count, last_status_code, last_error, outcome_unknown, status }) {
  if (attempt_count === 0 && last_status_code === 0 && !last_error) return h("span", { class: "muted" }, "No attempt");
  const error = errorBeyondCode(last_status_code, last_error);
  return [
    h("span", { class: "clip" }, describeCode(last_status_code), " ",
      outcome_unknown && status !== "delivered" && h("span", { class: "badge warning", title: OUTCOME_UNKNOWN }, "Outcome unknown")),
    error && h("small", { class: "clip", title: error }, error),
  ];
}
