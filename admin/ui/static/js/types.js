// The admin API's replies, as /openapi.json describes them. Only type checkers read this file.

/**
 * @typedef {object} Attempt
 * @property {number} number
 * @property {string} started_at
 * @property {number} duration_ms
 * @property {number} status_code 0 if no response came
 * @property {string} error
 * @property {string} [response_body]
 */

/**
 * @typedef {object} RequestRecord
 * @property {string} id
 * @property {string} route
 * @property {"sync" | "async"} mode
 * @property {string} status
 * @property {string} method
 * @property {string} path
 * @property {string} created_at
 * @property {number} attempt_count
 * @property {?string} next_attempt_at
 * @property {number} last_status_code
 * @property {string} last_error
 * @property {?string} dead_at
 * @property {boolean} outcome_unknown
 * @property {string} [waiting_for]
 * @property {string} [order_key]
 * @property {Attempt[]} [attempts]
 * @property {Record<string, string>} [headers]
 * @property {string} [body]
 * @property {string} [body_base64]
 */

/** @typedef {{items: RequestRecord[], total: number, next_cursor: string}} Listing */

/** @typedef {{route: string, status_code: number, count: number, outcome_unknown: number}} Cause */

/**
 * @typedef {object} Route
 * @property {string} name
 * @property {"sync" | "async" | "both" | "missing"} mode
 * @property {string} [origin]
 * @property {boolean} paused
 * @property {"closed" | "open" | "half_open"} breaker
 * @property {number} pending
 * @property {number} delivering
 * @property {Record<string, number>} [waiting] counts by reason
 * @property {number} dlq
 * @property {number} oldest_pending_age_ms
 */

/**
 * @typedef {object} Stats totals since relay started
 * @property {string} version
 * @property {string} time
 * @property {boolean} storage_writable
 * @property {number} accepted
 * @property {number} delivered
 * @property {number} dead
 * @property {number} attempts_succeeded
 * @property {number} attempts_failed
 * @property {{bounds: number[], counts: number[]}} ack_seconds cumulative counts, one per bound, then the total
 */

/** @typedef {{signed_in: boolean, dev_mode: boolean}} Session */

/** @typedef {Record<string, string>} Filters by the API's names, which are also the page address's */

export {};
