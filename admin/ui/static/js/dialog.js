import { messageOf } from "./api.js";
import { h, patch } from "./dom.js";
import { notice, toast } from "./feedback.js";

/** @import { Child } from "./dom.js" */

/**
 * Asks before an action. The dialog stays open while the action runs, and if it fails.
 * @param {object} options
 * @param {string} options.title
 * @param {Child} options.content
 * @param {string} options.verb the label of the button that goes ahead
 * @param {boolean} [options.destructive]
 * @param {() => Promise<string>} options.act returns the message of success
 * @returns {Promise<boolean>} once the dialog is closed: whether the action was done
 */
export function confirmAction({ title, content, verb, destructive = false, act }) {
  let done = false;
  const problem = h("div");
  // Focus starts on the way out, so that a stray Enter changes nothing.
  const back = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Go back");
  const proceed = h("button", { class: destructive ? "destructive" : "primary" }, verb);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" },
    h("form", { onsubmit: submit },
      h("h2", { id: "dialog-title" }, title), content, problem, h("footer", {}, back, proceed)));

  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    back.disabled = proceed.disabled = true;
    proceed.ariaBusy = "true";
    try {
      toast(await act());
      done = true;
      dialog.close();
    } catch (error) {
      if (!dialog.open) toast(messageOf(error), "alert");
      patch(problem, notice("danger", "That did not work.", messageOf(error)));
      back.disabled = proceed.disabled = false;
      proceed.ariaBusy = null;
      back.focus();
    }
  }

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(done);
    };
  });
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  return h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));
}
