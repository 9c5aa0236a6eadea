const INTERVAL_MS = 2000;

/**
 * Loads now and every few seconds while the tab is showing, until signal ends.
 * A slow load earns a longer pause, so that an open tab never keeps relay busy.
 * @template T
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @param {(value: T) => void} show
 * @param {(error: unknown) => void} fail
 * @returns {() => Promise<void>} loads at once, and drops the result of any load under way
 */
export function poll(signal, load, show, fail) {
  let latest = 0;
  let timer = 0;

  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const turn = ++latest;
    const began = performance.now();
    const [result] = await Promise.allSettled([load()]);
    if (turn !== latest || signal.aborted) return;
    const pause = Math.min(Math.max(INTERVAL_MS, 5 * (performance.now() - began)), 60_000);
    timer = setTimeout(refreshIfShowing, pause);
    if (result.status === "fulfilled") show(result.value);
    else fail(result.reason);
  }

  function refreshIfShowing() {
    if (!document.hidden) refresh();
  }

  document.addEventListener("visibilitychange", refreshIfShowing, { signal });
  refresh();
  return refresh;
}
