// The addresses of the views and of the API. All start from where this file was
// loaded, since a proxy may have put a prefix before relay's paths.

/** @import { Filters } from "./types.js" */
/** @typedef {Record<string, string | undefined>} Query parameters without a value are left out */

/** The Overview's path, and the start of every other view's. */
export const HOME = new URL("../", import.meta.url).pathname;

const API = new URL("../../api/v1/", import.meta.url).pathname;

/**
 * Says whether a parameter has a value. An empty tenant is one: it picks the requests that have none.
 * @param {[name: string, value: string | undefined]} parameter
 * @returns {parameter is [string, string]}
 */
export function hasValue(parameter) {
  const [name, value] = parameter;
  return Boolean(value) || (name === "tenant" && value === "");
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export function withQuery(path, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(hasValue)).toString();
  return text ? `${path}?${text}` : path;
}

/** @type {(path: string, query?: Query) => string} */
export const apiLink = (path, query) => withQuery(API + path, query);

/** @type {(path: string, query?: Query) => string} */
export const viewLink = (path, query) => withQuery(HOME + path, query);

/** @param {Filters} [filters] */
export const requestsLink = (filters) => viewLink("requests", filters);

/** @param {Filters} [filters] */
export const dlqLink = (filters) => viewLink("dlq", filters);

/** @param {string} id */
export const requestLink = (id) => viewLink(`requests/${id}`);

/** @param {string} route */
export const routeLink = (route) => viewLink(`routes/${encodeURIComponent(route)}`);

/** @param {Query} [query] */
export const endpointsLink = (query) => viewLink("endpoints", query);

/** @type {(route: string, id: string) => string} */
export const endpointLink = (route, id) => viewLink(`endpoints/${encodeURIComponent(route)}/${encodeURIComponent(id)}`);

/**
 * Returns the part of an address that names its view, such as "requests" or "routes/mail".
 * @param {string} address
 */
export function viewOf(address) {
  return address.slice(HOME.length).replace(/\/*(\?.*)?$/, "");
}
