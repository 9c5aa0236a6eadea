// What surrounds every view: the top bar, and warnings about relay as a whole.

import { h, patch, region } from "./dom.js";
import { notice } from "./feedback.js";
import { icon } from "./icons.js";
import { toggleTheme } from "./theme.js";

/** @import { Session, Stats } from "./types.js" */

/**
 * @param {Session} session
 * @param {?Stats} stats
 * @param {() => unknown} signOut
 */
export function showShell(session, stats, signOut) {
  const onOverview = location.pathname === "/ui/";
  patch(region("bar"), h("div", { class: "bar" },
    h("a", { class: "brand", href: "/ui/" }, h("img", { src: "/ui/icon.svg", alt: "", width: 24, height: 24 }), "relay"),
    h("nav", { "aria-label": "Main" },
      h("a", { href: "/ui/", "aria-current": onOverview && "page" }, "Overview"),
      h("a", { href: "/ui/requests", "aria-current": !onOverview && "page" }, "Requests")),
    h("span", { class: "version muted" }, stats?.version),
    session.dev_mode && h("span", { class: "badge warning", title: "RELAY_ADMIN_PASSWORD is not set, so callers on this machine need no key" }, "Dev Mode"),
    h("button", { class: "quiet", "aria-label": "Switch between light and dark", title: "Light or dark", onclick: toggleTheme }, icon("contrast")),
    !session.dev_mode && h("button", { class: "quiet", onclick: signOut }, "Sign out")));
  patch(region("alerts"), stats?.storage_writable === false && notice("danger", "Storage cannot be written.",
    "New jobs get 503, and sync calls go on. Free disk space or bring the database back; relay resumes by itself."));
}

export function hideShell() {
  patch(region("bar"));
  patch(region("alerts"));
}
