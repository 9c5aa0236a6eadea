// Showing a body: as text with its hidden characters marked, or as hex.

import { h } from "./dom.js";
import { size } from "./format.js";
import { HIDDEN, hexDump, indentJSON } from "./text.js";

/** @import { RequestRecord } from "./types.js" */

/** A body may be megabytes, which would freeze the page. The download has it all. */
const SHOWN_CHARACTERS = 32 << 10;
const SHOWN_BYTES = 4 << 10;
/** Each mark is an element. With more than this, hidden characters are spelled out unmarked. */
const MAX_MARKS = 1000;

/**
 * @param {string} text
 * @param {boolean} [raw] leave JSON as it is
 */
export function textBlock(text, raw = false) {
  const start = text.slice(0, SHOWN_CHARACTERS);
  const parts = ((!raw && indentJSON(start)) || start).split(HIDDEN);
  const content = parts.length > 2 * MAX_MARKS ? parts.join("") : parts.map((part, i) => (i % 2 ? h("mark", {}, part) : part));
  return h("pre", { class: "code", tabindex: 0 }, content);
}

/**
 * @param {RequestRecord} job
 * @param {boolean} raw
 * @param {() => void} toggleRaw
 */
export function bodyPanel(job, raw, toggleRaw) {
  const binary = job.body_base64 ? atob(job.body_base64) : null;
  const text = job.body ?? "";
  if (!binary && !text) return h("p", { class: "muted" }, "The body is empty.");

  const isCut = binary ? binary.length > SHOWN_BYTES : text.length > SHOWN_CHARACTERS;
  const isJSON = !binary && !isCut && indentJSON(text) !== null;
  function download() {
    const content = binary ? Uint8Array.from(binary, (byte) => byte.charCodeAt(0)) : text;
    const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    h("a", { href: url, download: `${job.id}.body` }).click();
    URL.revokeObjectURL(url);
  }

  return h("div", { class: "stack" },
    h("div", { class: "subhead" },
      h("h3", {}, "Body"),
      h("span", { class: "muted" }, size(binary?.length ?? new Blob([text]).size), binary && ", binary", isCut && "; only the start is shown"),
      isJSON && h("button", { class: "small", "aria-pressed": String(raw), onclick: toggleRaw }, "Raw"),
      h("button", { class: "small", onclick: download }, "Download")),
    binary ? h("pre", { class: "code hex", tabindex: 0 }, hexDump(binary.slice(0, SHOWN_BYTES))) : textBlock(text, raw));
}
