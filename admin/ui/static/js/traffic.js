// Turns relay's running totals into rates and latencies. relay keeps no time
// series, so the charts begin when the page opens.

/** @import { Stats } from "./types.js" */

/**
 * @typedef {object} Point what happened between two samples; rates are per second
 * @property {number} time in Unix milliseconds
 * @property {number} accepted
 * @property {number} delivered
 * @property {number} succeeded
 * @property {number} failed
 * @property {number} dead
 * @property {?number} ackP50 in milliseconds; null if no job came
 * @property {?number} ackP99
 */

const KEPT_MS = 5 * 60_000;

/** Fires "change" with each new point. */
export class Traffic extends EventTarget {
  /** @type {Point[]} oldest first */
  points = [];
  /** @type {?Stats} */
  #last = null;

  /** @param {Stats} now */
  add(now) {
    const before = this.#last ?? now;
    const time = Date.parse(now.time);
    const seconds = (time - Date.parse(before.time)) / 1000;
    if (this.#last && seconds >= 0 && seconds < 1) return; // too short to give a steady rate
    this.#last = now;

    /** @param {"accepted" | "delivered" | "dead" | "attempts_succeeded" | "attempts_failed"} name */
    const rate = (name) => (now[name] - before[name]) / seconds;
    const rates = {
      accepted: rate("accepted"), delivered: rate("delivered"), dead: rate("dead"),
      succeeded: rate("attempts_succeeded"), failed: rate("attempts_failed"),
    };
    if (seconds <= 0 || Object.values(rates).some((value) => value < 0)) return; // the first sample, or a restart

    const { bounds, counts } = now.ack_seconds;
    const acks = counts.map((total, i) => total - (before.ack_seconds.counts[i] ?? 0));
    this.points = this.points.filter((point) => point.time > time - KEPT_MS && point.time < time);
    this.points.push({ time, ...rates, ackP50: quantileMs(0.5, bounds, acks), ackP99: quantileMs(0.99, bounds, acks) });
    this.dispatchEvent(new Event("change"));
  }
}

/**
 * Estimates a quantile within its bucket, as Prometheus does.
 * @param {number} q
 * @param {number[]} bounds in seconds
 * @param {number[]} counts cumulative, then the total
 */
function quantileMs(q, bounds, counts) {
  const rank = q * (counts.at(-1) ?? 0);
  if (rank <= 0) return null;
  const i = counts.findIndex((count) => count >= rank);
  const [low, below] = i === 0 ? [0, 0] : [bounds[i - 1], counts[i - 1]];
  const high = bounds[i] ?? low;
  return 1000 * (low + ((high - low) * (rank - below)) / (counts[i] - below));
}
