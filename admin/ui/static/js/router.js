// Moving between views without loading the page again.

import { region } from "./dom.js";
import { HOME, hasValue, withQuery } from "./links.js";

/** @type {Map<string, {scrollY: number, link: ?string}>} by address: where the user was on leaving it */
const positions = new Map();
let shownAddress = address();
/** @type {(isReturn: boolean) => void} */
let showView = () => undefined;

/**
 * Calls show whenever a link or the browser's history leads to another view.
 * A link with data-return leads back, as the browser's button does.
 * @param {(isReturn: boolean) => void} show
 */
export function onNavigation(show) {
  showView = show;
  history.scrollRestoration = "manual";
  window.addEventListener("popstate", () => arrive(true));
  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    const wantsNewTab = event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
    if (!link || wantsNewTab || link.origin !== location.origin || !link.pathname.startsWith(HOME)) return;
    event.preventDefault();
    if (link.hash) document.getElementById(link.hash.slice(1))?.focus();
    else navigate(link.pathname + link.search, link.hasAttribute("data-return"));
  });
}

/**
 * @param {string} to
 * @param {boolean} [isReturn]
 */
export function navigate(to, isReturn = false) {
  if (to !== address()) history.pushState({ from: address() }, "", to);
  arrive(isReturn);
}

/**
 * Puts a view's new state in the address, and leaves the view on screen.
 * @param {Record<string, string | undefined>} query
 * @param {"pushState" | "replaceState"} [how] whether the Back button undoes it
 */
export function setQuery(query, how = "pushState") {
  history[how](history.state, "", withQuery(location.pathname, query));
  shownAddress = address();
}

/** Returns the parameters in the address that have a value. */
export function currentQuery() {
  return Object.fromEntries([...new URLSearchParams(location.search)].filter(hasValue));
}

/** @returns {string} the address of the view that led to this one, or "" */
export function previousAddress() {
  return history.state?.from ?? "";
}

/** Returns the path and query of the view on screen. */
export function address() {
  return location.pathname + location.search;
}

/** @param {boolean} isReturn */
function arrive(isReturn) {
  positions.set(shownAddress, { scrollY, link: document.activeElement?.getAttribute("href") ?? null });
  shownAddress = address();
  showView(isReturn);
  const position = isReturn ? positions.get(shownAddress) : undefined;
  const link = [...region("view").querySelectorAll("a")].find((a) => a.getAttribute("href") === position?.link);
  (link ?? region("view")).focus({ preventScroll: true });
  window.scrollTo(0, position?.scrollY ?? 0);
}
