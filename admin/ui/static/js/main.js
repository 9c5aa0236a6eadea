// Starts the UI: finds out who is there, then shows the view that the address names.

import { SIGNED_OUT, get, messageOf, post } from "./api.js";
import { h, patch, region } from "./dom.js";
import { failure, loading, placeholder, toast } from "./feedback.js";
import { poll } from "./poll.js";
import { onNavigation } from "./router.js";
import { hideShell, showShell } from "./shell.js";
import { restoreTheme } from "./theme.js";
import { Traffic } from "./traffic.js";
import { showDetail } from "./views/detail.js";
import { showLogin } from "./views/login.js";
import { showOverview } from "./views/overview.js";
import { showRequests } from "./views/requests.js";

/** @import { Session, Stats } from "./types.js" */

class App {
  /** @type {?Session} null while signed out */
  #session = null;
  /** @type {?Stats} */
  #stats = null;
  #traffic = new Traffic();
  /** Ends the polling of the view on screen. */
  #view = new AbortController();
  /** Ends the sampling for the charts, which goes on from view to view. */
  #sampling = new AbortController();

  /** Asks relay about the session until it answers, which it may not while it recovers. */
  start() {
    this.#session = null;
    this.#sampling.abort();
    hideShell();
    const { root, signal } = this.#clearView();
    patch(root, loading());
    const retry = poll(signal, () => get("auth/session"), (session) => this.#enter(session), (error) => patch(root, failure(error, retry)));
  }

  onSignedOut() {
    if (this.#session) this.start();
  }

  showView() {
    if (!this.#session) return;
    const { root, signal } = this.#clearView();
    this.#showShell();
    const path = location.pathname.slice("/ui/".length);
    const id = path.match(/^requests\/([^/]+)$/)?.[1];
    if (path === "") showOverview(root, signal, this.#traffic);
    else if (path === "requests" || path === "dlq") showRequests(root, signal, path);
    else if (id) showDetail(root, signal, id);
    else patch(root, placeholder("search", "There is no such page", h("a", { class: "button", href: "/ui/" }, "Go to the Overview")));
  }

  /** @param {Session} session */
  #enter(session) {
    if (!session.signed_in) {
      showLogin(this.#clearView().root, session, () => this.start());
      return;
    }
    this.#session = session;
    this.#sampling = new AbortController();
    poll(this.#sampling.signal, () => get("stats"), (stats) => {
      this.#stats = stats;
      this.#traffic.add(stats);
      this.#showShell();
    }, () => {}); // the view on screen reports the same failure
    this.showView();
  }

  #showShell() {
    const signOut = () => post("auth/logout").then(() => this.start(), (error) => toast(messageOf(error), "alert"));
    if (this.#session) showShell(this.#session, this.#stats, signOut);
  }

  #clearView() {
    this.#view.abort();
    this.#view = new AbortController();
    document.querySelector("dialog")?.close();
    const root = h("div", { class: "page" });
    region("view").replaceChildren(root);
    return { root, signal: this.#view.signal };
  }
}

const app = new App();
window.addEventListener(SIGNED_OUT, () => app.onSignedOut());
onNavigation(() => {
  app.showView();
  region("view").focus({ preventScroll: true });
});
app.start();
restoreTheme();
