import { messageOf, post } from "../api.js";
import { field } from "../dialog.js";
import { h, patch } from "../dom.js";
import { notice, placeholder } from "../feedback.js";

/** @import { Session } from "../types.js" */

/**
 * Leaves the address alone, so that a shared link opens once the user has signed in.
 * @param {HTMLElement} root
 * @param {Session} session
 * @param {() => void} onSignedIn
 */
export function showLogin(root, session, onSignedIn) {
  document.title = "Sign in · relay";
  if (session.dev_mode) {
    patch(root, placeholder("alert", "This relay has no password",
      h("p", {}, "It is in Dev Mode, which admits only a browser on its own machine, at localhost. To sign in from here, set ",
        h("code", {}, "RELAY_ADMIN_PASSWORD"), " and restart it.")));
    return;
  }

  const problem = h("div");
  const password = h("input", { type: "password", name: "password", autocomplete: "current-password", required: true });

  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    try {
      await post("auth/login", { password: password.value });
      onSignedIn();
    } catch (error) {
      patch(problem, notice("danger", "Not signed in.", messageOf(error)));
      password.select();
    }
  }

  patch(root, h("form", { class: "card login", onsubmit: submit },
    h("img", { src: "/ui/icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", {}, "Sign in to relay"),
    h("input", { hidden: true, autocomplete: "username", value: "admin" }), // for password managers
    field("Admin password", password, "Set by RELAY_ADMIN_PASSWORD."),
    problem,
    h("button", { class: "primary" }, "Sign in")));
  password.focus();
}
