// The Overview: is anything wrong, and on which route?

import { get, post, withQuery } from "../api.js";
import { chart } from "../chart.js";
import { h, patch } from "../dom.js";
import { failure, loading, placeholder, report, stale } from "../feedback.js";
import { count, duration, plural } from "../format.js";
import { badge, describeReason } from "../labels.js";
import { poll } from "../poll.js";

/** @import { Child } from "../dom.js" */
/** @import { Point, Traffic } from "../traffic.js" */
/** @import { Route } from "../types.js" */

const MODES = Object.freeze({ sync: "Sync calls", async: "Jobs", both: "Calls and jobs", missing: "Not in the configuration" });

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 * @param {Traffic} traffic
 */
export function showOverview(root, signal, traffic) {
  document.title = "Overview · relay";
  /** @type {?Route[]} */
  let routes = null;
  /** @type {unknown} */
  let error = null;

  function render() {
    const heading = h("h1", {}, "Overview");
    if (!routes) patch(root, heading, error ? failure(error, refresh) : loading());
    else if (routes.length === 0) patch(root, heading, Boolean(error) && stale(error), noRoutes());
    else patch(root, heading, Boolean(error) && stale(error), tiles(routes), charts(traffic.points), routeTable(routes, togglePause));
  }

  /** @param {Route} route */
  async function togglePause({ name, paused }) {
    const result = paused ? `Resumed ${name}.` : `Paused ${name}. It accepts jobs and delivers none.`;
    await report(post(`routes/${encodeURIComponent(name)}/${paused ? "resume" : "pause"}`), result);
    await refresh();
  }

  const refresh = poll(signal, () => get("routes"), (reply) => {
    [routes, error] = [reply.items, null];
    render();
  }, (reason) => {
    error = reason;
    render();
  });
  traffic.addEventListener("change", render, { signal });
  render();
}

function noRoutes() {
  return placeholder("inbox", "No routes yet",
    h("p", {}, "A route names an upstream. Add one to relay.toml, then run ", h("code", {}, "relay reload"), "."),
    h("pre", { class: "code" }, '[routes.stripe-charges]\nurl = "https://api.stripe.com/v1/charges"'));
}

/** @param {Route[]} routes */
function tiles(routes) {
  /** @param {"pending" | "delivering" | "dlq"} field */
  const sum = (field) => routes.reduce((total, route) => total + route[field], 0);
  const [oldest] = routes.filter((route) => route.pending > 0).sort((a, b) => b.oldest_pending_age_ms - a.oldest_pending_age_ms);
  const troubled = routes.filter((route) => health(route).tone !== "success");
  const dead = sum("dlq");
  return h("dl", { class: "tiles" },
    tile("Backlog", count(sum("pending")), `${count(sum("delivering"))} being delivered`),
    tile("Oldest job", oldest ? duration(oldest.oldest_pending_age_ms) : "–", oldest ? `on ${oldest.name}` : "Nothing is waiting"),
    tile("Dead jobs", count(dead), dead > 0 ? h("a", { href: "/ui/dlq" }, "Review and replay →") : "The DLQ is empty", dead > 0 && "danger"),
    tile("Routes", count(routes.length), troubled.length > 0 ? `${count(troubled.length)} not delivering` : "All active"));
}

/**
 * @param {string} label
 * @param {string} value
 * @param {Child} note
 * @param {string | false} [tone]
 */
function tile(label, value, note, tone) {
  return h("div", { class: "card tile" },
    h("dt", {}, label), h("dd", { class: tone ? `value tinted ${tone}` : "value" }, value), h("dd", { class: "muted" }, note));
}

/** @param {Point[]} points */
function charts(points) {
  return h("div", { class: "charts" },
    chart("Throughput", "per second", points, [
      { label: "Jobs accepted", field: "accepted", tone: "accent" },
      { label: "Calls and jobs delivered", field: "succeeded", tone: "success" },
    ]),
    chart("Failures", "per second", points, [
      { label: "Failed attempts", field: "failed", tone: "warning" },
      { label: "Jobs died", field: "dead", tone: "danger" },
    ]),
    chart("ACK latency", "milliseconds", points, [
      { label: "p50", field: "ackP50", tone: "accent" },
      { label: "p99", field: "ackP99", tone: "info" },
    ]));
}

/**
 * @param {Route[]} routes
 * @param {(route: Route) => unknown} togglePause
 */
function routeTable(routes, togglePause) {
  return h("section", { class: "card", "data-key": "routes" },
    h("header", {}, h("h2", {}, "Routes")),
    h("table", { class: "routes" },
      h("thead", {}, h("tr", {},
        h("th", {}, "Route"), h("th", {}, "State"),
        ["Backlog", "Oldest job", "Dead", "Paused"].map((name) => h("th", { class: "number" }, name)))),
      h("tbody", {}, routes.map((route) => routeRow(route, togglePause)))));
}

/**
 * @param {Route} route
 * @param {(route: Route) => unknown} togglePause
 */
function routeRow(route, togglePause) {
  const { tone, text } = health(route);
  const filter = { route: route.name };
  const waiting = Object.entries(route.waiting ?? {}).map(([reason, n]) => `${count(n)} ${describeReason(reason).brief}`);
  return h("tr", { "data-key": route.name },
    h("td", { class: "lead" },
      h("a", { class: "name", href: withQuery("/ui/requests", filter) }, route.name),
      h("small", {}, MODES[route.mode], route.origin && ` · ${route.origin}`)),
    h("td", { class: "lead state" }, badge(tone, text), h("span", { class: "reasons muted" }, waiting.join(", "))),
    h("td", { class: "number", "data-label": "Backlog" }, count(route.pending)),
    h("td", { class: "number", "data-label": "Oldest job" }, route.pending > 0 ? duration(route.oldest_pending_age_ms) : "–"),
    h("td", { class: "number", "data-label": "Dead" }, route.dlq === 0 ? "0" : h("a", {
      class: "name tinted danger", href: withQuery("/ui/dlq", filter), "aria-label": `${plural(route.dlq, "dead job")} on ${route.name}`,
    }, count(route.dlq))),
    h("td", { class: "number", "data-label": "Paused" }, h("button", {
      class: "switch", role: "switch", "aria-checked": String(route.paused), "aria-label": `Pause ${route.name}`,
      title: "A paused route accepts jobs and delivers none. Sync calls go on.", onclick: () => togglePause(route),
    })));
}

/** @param {Route} route */
function health(route) {
  if (route.mode === "missing") return { tone: "danger", text: "Route missing" };
  if (route.paused) return { tone: "warning", text: "Paused" };
  if (route.breaker === "open") return { tone: "danger", text: "Breaker open" };
  if (route.breaker === "half_open") return { tone: "warning", text: "Breaker probing" };
  return { tone: "success", text: "Active" };
}
