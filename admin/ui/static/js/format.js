// Numbers and times, for people.

import { h } from "./dom.js";

/** @param {number} n */
export function count(n) {
  return n.toLocaleString("en-US");
}

/**
 * @param {number} n
 * @param {string} noun in the singular
 */
export function plural(n, noun) {
  return `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/**
 * Rounds a measurement to the digits worth reading.
 * @param {number} n
 */
export function measure(n) {
  return n.toLocaleString("en-US", { maximumFractionDigits: n < 1 ? 2 : n < 100 ? 1 : 0 });
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 10_000) return `${measure(ms / 1000)} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return `${minutes} min ${seconds % 60} s`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return plural(bytes, "byte");
  return bytes < 1 << 20 ? `${measure(bytes / 1024)} KiB` : `${measure(bytes / (1 << 20))} MiB`;
}

/**
 * Shows a time as a distance from now, with the exact time on hover.
 * @param {string} time RFC 3339
 */
export function relativeTime(time) {
  const ms = Date.now() - Date.parse(time);
  const distance = duration(Math.round(Math.abs(ms) / 1000) * 1000).split(" ").slice(0, 2).join(" ");
  const text = Math.abs(ms) < 1000 ? "now" : ms > 0 ? `${distance} ago` : `in ${distance}`;
  return h("time", { datetime: time, title: time }, text);
}

/**
 * Shows a time in the browser's zone, with UTC on hover.
 * @param {string} time RFC 3339
 */
export function localTime(time) {
  const text = new Date(time).toLocaleString("en-US", {
    month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit",
    hourCycle: "h23", timeZoneName: "short",
  });
  return h("time", { datetime: time, title: time }, text);
}
