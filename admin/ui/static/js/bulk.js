// Replaying or discarding many dead jobs: count them, ask, and act on no others.

import { get, messageOf, post } from "./api.js";
import { confirmAction, field } from "./dialog.js";
import { h } from "./dom.js";
import { notice, toast } from "./feedback.js";
import { describeFilters } from "./filters.js";
import { count, duration, plural } from "./format.js";
import { headerChanges } from "./headers.js";

/** @import { Filters, Stats } from "./types.js" */
/** @typedef {{ids: string[]} | {filters: Filters}} Target */
/** @typedef {{selection: object, total: number, unknown: number, scope: string}} Plan */

/**
 * @param {"replay" | "discard"} action
 * @param {Target} target
 * @returns {Promise<boolean>} whether it was done
 */
export async function actOnMany(action, target) {
  let plan;
  try {
    plan = await dryRun(action, target);
  } catch (error) {
    toast(messageOf(error), "alert");
    return false;
  }
  if (document.querySelector("dialog")) return false; // a second click while the first was counting
  if (plan.total === 0) {
    toast(`None of these is in the DLQ, so there is nothing to ${action}.`, "alert");
    return false;
  }
  return action === "replay" ? confirmReplay(plan) : confirmDiscard(plan);
}

/**
 * The plan's selection is closed twice over. dead_until leaves out jobs that
 * die while the dialog is open, and limit caps the action at the count shown.
 * @param {"replay" | "discard"} action
 * @param {Target} target
 * @returns {Promise<Plan>}
 */
async function dryRun(action, target) {
  const selection = "ids" in target ? target : await deadByNow(target.filters);
  const reply = await post(`dlq/${action}`, { ...selection, dry_run: true });
  return {
    selection: { ...selection, limit: reply.count },
    total: reply.count,
    unknown: reply.outcome_unknown ?? 0,
    scope: "ids" in target ? "The selected jobs" : describeFilters(target.filters),
  };
}

/** @param {Filters} filters */
async function deadByNow({ status_code, dead_until, ...rest }) {
  /** @type {Stats} the server's clock, since the browser's may be off */
  const { time } = await get("stats");
  return {
    ...rest,
    status_code: status_code ? Number(status_code) : undefined,
    dead_until: Date.parse(dead_until) < Date.parse(time) ? dead_until : time,
  };
}

/** @param {Plan} plan */
function confirmReplay(plan) {
  const estimate = h("small", {}, "Leave it empty to requeue all at once.");
  const rate = h("input", { type: "number", name: "rate", min: 0.001, step: "any", placeholder: "No limit" });
  rate.oninput = () => {
    if (rate.valueAsNumber > 0) estimate.textContent = `Spread over about ${duration((1000 * plan.total) / rate.valueAsNumber)}.`;
    else estimate.textContent = "Leave it empty to requeue all at once.";
  };
  const headers = h("textarea", { rows: 2, spellcheck: "false", placeholder: "Authorization: Bearer …" });
  return confirmAction({
    title: `Replay ${plural(plan.total, "job")}?`,
    verb: `Replay ${plural(plan.total, "job")}`,
    content: [
      summary(plan),
      plan.unknown > 0 && notice("warning", "A replay may repeat work.",
        "A job with an unknown outcome was sent and got no response. Unless the upstream honours idempotency keys, it may act twice."),
      h("label", { class: "field" }, h("span", {}, "Jobs per second"), rate, estimate),
      h("details", {}, h("summary", {}, "Replace headers"),
        field("Headers", headers, "One Name: value a line, set on every job. Use it for a rotated credential.")),
    ],
    async act() {
      const options = { rate_per_second: rate.valueAsNumber || undefined, headers: headerChanges({}, headers.value) };
      const reply = await post("dlq/replay", { ...plan.selection, ...options });
      return `Requeued ${plural(reply.count, "job")}.`;
    },
  });
}

/** @param {Plan} plan */
function confirmDiscard(plan) {
  return confirmAction({
    title: `Discard ${plural(plan.total, "job")}?`,
    verb: `Discard ${plural(plan.total, "job")}`,
    destructive: true,
    content: [summary(plan), h("p", {}, "Their payloads are deleted and will never be delivered. This cannot be undone.")],
    async act() {
      const reply = await post("dlq/discard", plan.selection);
      return `Discarded ${plural(reply.count, "job")}.`;
    },
  });
}

/** @param {Plan} plan */
function summary(plan) {
  return h("div", { class: "stack" },
    h("p", { class: "muted" }, plan.scope),
    h("dl", { class: "tally" },
      h("div", {}, h("dt", {}, "Dead jobs"), h("dd", {}, count(plan.total))),
      h("div", {}, h("dt", {}, "With an unknown outcome"), h("dd", { class: plan.unknown > 0 && "tinted warning" }, count(plan.unknown)))));
}
