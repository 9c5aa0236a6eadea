// What an operator can do to one job.

import { post } from "./api.js";
import { confirmAction, field } from "./dialog.js";
import { h } from "./dom.js";
import { notice, report } from "./feedback.js";
import { formatHeaders, headerChanges } from "./headers.js";
import { OUTCOME_UNKNOWN } from "./labels.js";

/** @import { RequestRecord } from "./types.js" */

/**
 * Asks first only if the upstream may already have acted.
 * @param {RequestRecord} job
 */
export function replay(job) {
  if (!job.outcome_unknown) return report(post(`requests/${job.id}/replay`), "Requeued for delivery.");
  return confirmAction({
    title: "Replay this job?",
    verb: "Replay anyway",
    content: repeatWarning(),
    act: () => post(`requests/${job.id}/replay`).then(() => "Requeued for delivery."),
  });
}

/** @param {RequestRecord} job */
export function editAndReplay(job) {
  const original = job.body ?? "";
  const headers = editor("headers", 7, formatHeaders(job.headers ?? {}));
  const body = editor("body", 10, original);
  const untouched = body.value; // a textarea turns each CRLF into LF

  function editedBody() {
    if (body.value === untouched) return undefined;
    const usesCRLF = original.includes("\r\n") && !/(?<!\r)\n/.test(original);
    return usesCRLF ? body.value.replaceAll("\n", "\r\n") : body.value;
  }

  return confirmAction({
    title: "Edit and replay",
    verb: "Replay with these edits",
    content: [
      job.outcome_unknown && repeatWarning(),
      field("Headers", headers, "One Name: value a line. *** keeps a hidden value; a deleted line is not sent."),
      job.body_base64
        ? h("p", { class: "muted" }, "The body is binary, so it is sent as it is.")
        : field("Body", body, "A changed body gets a new idempotency key, unless you set one above."),
    ],
    async act() {
      await post(`requests/${job.id}/replay`, { headers: headerChanges(job.headers ?? {}, headers.value), body: editedBody() });
      return "Edited and requeued for delivery.";
    },
  });
}

/** @param {RequestRecord} job */
export function discard(job) {
  return confirmAction({
    title: "Discard this job?",
    verb: "Discard job",
    destructive: true,
    content: h("p", {}, "Its payload is deleted and will never be delivered. This cannot be undone."),
    async act() {
      const reply = await post("dlq/discard", { ids: [job.id] });
      if (reply.count === 0) throw new Error("The job has left the DLQ since this page was loaded.");
      return "Discarded.";
    },
  });
}

/** @param {RequestRecord} job */
export function cancel(job) {
  return confirmAction({
    title: "Cancel this job?",
    verb: "Cancel job",
    destructive: true,
    content: h("p", {}, "It gets no further attempt, and its payload is deleted. This cannot be undone."),
    act: () => post(`requests/${job.id}/cancel`).then(() => "Cancelled."),
  });
}

function repeatWarning() {
  return notice("warning", "Its outcome is unknown.", `${OUTCOME_UNKNOWN} A replay may repeat that.`);
}

/**
 * @param {string} name
 * @param {number} rows
 * @param {string} text goes in as the value, not as content, which would spell out hidden characters
 */
function editor(name, rows, text) {
  return Object.assign(h("textarea", { name, rows, spellcheck: "false", autocapitalize: "off" }), { value: text });
}
