// Moving between views without loading the page again.

/**
 * Calls show whenever a link or the browser's history leads to another view.
 * @param {() => void} show
 */
export function onNavigation(show) {
  window.addEventListener("popstate", show);
  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    const wantsNewTab = event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
    if (!link || wantsNewTab || link.hash || link.origin !== location.origin || !link.pathname.startsWith("/ui/")) return;
    event.preventDefault();
    if (link.href !== location.href) history.pushState(null, "", link.href);
    window.scrollTo(0, 0);
    show();
  });
}
