// A request's life, from its arrival to where it stands now.

import { h } from "../dom.js";
import { duration, localTime, relativeTime } from "../format.js";
import { describeCode, errorBeyondCode, toneOfCode } from "../labels.js";
import { textBlock } from "../payload.js";

/** @import { Child } from "../dom.js" */
/** @import { Attempt, RequestRecord } from "../types.js" */

/** @param {RequestRecord} record */
export function timeline(record) {
  const attempts = record.attempts ?? [];
  // Numbers start again at 1 after a replay, which is the only trace that it leaves. So they do when a
  // failed call becomes a job, and after a probe of the breaker, which is not counted.
  const requeued = () => step("accent", "Requeued with all its attempts");
  return h("ol", { class: "timeline" },
    step("accent", record.mode === "sync" ? "Received" : "Accepted", localTime(record.created_at)),
    attempts[0]?.number > 1 && step("neutral", "Earlier attempts are no longer kept"),
    attempts.map((attempt, i) => [i > 0 && attempt.number === 1 && requeued(), attemptStep(attempt)]),
    attempts.length > 0 && record.attempt_count === 0 && ["queued", "delivering"].includes(record.status) && requeued(),
    lastStep(record));
}

/** @param {Attempt} attempt */
function attemptStep({ number, started_at, duration_ms, status_code, error, response_body }) {
  const cause = errorBeyondCode(status_code, error);
  return step(toneOfCode(status_code), describeCode(status_code), localTime(started_at),
    h("p", { class: "muted" }, `Attempt ${number} · ${duration(duration_ms)}`),
    cause && h("p", { class: "mono" }, cause),
    response_body && textBlock(response_body));
}

/** @param {RequestRecord} record */
function lastStep({ status, dead_at, next_attempt_at }) {
  switch (status) {
    case "dlq":
      return step("danger final", "Moved to the dead letter queue", dead_at && localTime(dead_at));
    case "delivered":
      return step("success final", "Delivered");
    case "failed":
      return step("danger final", "Failed", null, h("p", { class: "muted" }, "The caller got the failure, so relay keeps nothing to replay."));
    case "cancelled":
      return step("neutral final", "Cancelled");
    case "discarded":
      return step("neutral final", "Discarded");
    case "delivering":
      return step("info", "An attempt is under way");
    default:
      return next_attempt_at && Date.parse(next_attempt_at) > Date.now()
        ? step("neutral", "Next attempt", relativeTime(next_attempt_at))
        : step("neutral", "Waiting for its next attempt");
  }
}

/**
 * @param {string} tone
 * @param {string} title
 * @param {Child} [time]
 * @param {...Child} details
 */
function step(tone, title, time, ...details) {
  return h("li", { class: tone }, h("div", { class: "subhead" }, h("strong", {}, title), h("span", { class: "muted" }, time)), ...details);
}
