// Telling the user how things stand: loading, empty, failed, done.

import { messageOf } from "./api.js";
import { h, region } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */

export function loading() {
  return h("div", { class: "card loading", "data-key": "loading", role: "status", "aria-label": "Loading" },
    h("i"), h("i"), h("i"), h("i"));
}

/**
 * Fills the place of content that is not there.
 * @param {IconName} iconName
 * @param {string} title
 * @param {...Child} advice
 */
export function placeholder(iconName, title, ...advice) {
  return h("div", { class: `card placeholder ${iconName}`, "data-key": title }, icon(iconName), h("h2", {}, title), ...advice);
}

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export function failure(error, retry) {
  return placeholder("alert", "This could not be loaded",
    h("p", { role: "alert" }, messageOf(error)),
    h("button", { onclick: retry }, "Try again"));
}

/**
 * @param {"warning" | "danger" | "info"} tone
 * @param {string} title
 * @param {string} text
 */
export function notice(tone, title, text) {
  return h("div", { class: `notice ${tone}`, "data-key": `notice-${tone}`, role: tone === "danger" && "alert" },
    icon(tone === "info" ? "clock" : "alert"),
    h("p", {}, h("strong", {}, title), " ", text));
}

/**
 * Marks content that a refresh failed to replace.
 * @param {unknown} error
 */
export function stale(error) {
  return notice("danger", "This may be out of date.", messageOf(error));
}

/**
 * Reports the result of an action for a few seconds.
 * @param {string} text
 * @param {"check" | "alert"} [kind]
 */
export function toast(text, kind = "check") {
  const element = h("div", { class: `toast ${kind}` }, icon(kind), text);
  region("toasts").append(element);
  setTimeout(() => element.remove(), kind === "check" ? 5000 : 12_000);
}

/**
 * Runs an action that needs no confirmation, and reports how it went.
 * @param {Promise<unknown>} action
 * @param {string} success
 */
export function report(action, success) {
  return action.then(() => toast(success), (error) => toast(messageOf(error), "alert"));
}
