// Calls to the admin API. The session cookie travels by itself.

/** Fired on window when relay no longer accepts the session. */
export const SIGNED_OUT = "relay:signed-out";

/** How long a read may take. A write has no limit: a bulk replay takes what it takes. */
const READ_TIMEOUT_MS = 60_000;

/** A failed call, with a message fit to show. */
export class APIError extends Error {
  /**
   * @param {number} status 0 if no reply came
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path below /api/v1/
 * @param {Record<string, string>} [query]
 * @returns {Promise<any>}
 */
export function get(path, query = {}) {
  return call(withQuery(path, query), { cache: "no-store", signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
}

/**
 * @param {string} path below /api/v1/
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export function post(path, body) {
  return call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

/**
 * @param {string} path
 * @param {Record<string, string>} query
 */
export function withQuery(path, query) {
  const text = new URLSearchParams(query).toString();
  return text ? `${path}?${text}` : path;
}

/**
 * @param {string} path
 * @param {RequestInit} init
 */
async function call(path, init) {
  let response, text;
  try {
    response = await fetch(`/api/v1/${path}`, init);
    text = await response.text();
  } catch {
    const advice = init.method ? "The action may or may not have taken effect." : "Check that it is running.";
    throw new APIError(0, `relay did not answer. ${advice}`);
  }
  if (response.status === 401 && !path.startsWith("auth/")) window.dispatchEvent(new Event(SIGNED_OUT));
  const reply = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (response.ok) return reply;
  throw new APIError(response.status, sentence(reply?.error?.message ?? `the server answered ${response.status}`));
}

/**
 * The API's messages are clauses. One that opens with a name keeps its case.
 * @param {string} message
 */
function sentence(message) {
  const opened = message.replace(/^(?!relay )[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
  return opened.endsWith(".") ? opened : `${opened}.`;
}

/**
 * Returns what to tell the user of anything that was thrown.
 * @param {unknown} error
 */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
