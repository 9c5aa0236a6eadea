// Headers as lines of "Name: value", the form in which they are edited.

/** @param {Record<string, string>} headers */
export function formatHeaders(headers) {
  return Object.entries(headers).map(([name, value]) => `${name}: ${value}`).join("\n");
}

/**
 * Returns the edit that turns before into the given lines: changed headers
 * with their values, and removed ones empty. The API keeps the rest as it is.
 * @param {Record<string, string>} before
 * @param {string} lines
 * @returns {Record<string, string>}
 */
export function headerChanges(before, lines) {
  const old = byLowerName(Object.entries(before));
  const edited = byLowerName(lines.split("\n").filter((line) => line.trim()).map(parseLine));
  const removed = [...old].filter(([key]) => !edited.has(key)).map(([, [name]]) => [name, ""]);
  const changed = [...edited].filter(([key, [, value]]) => old.get(key)?.[1] !== value).map(([, header]) => header);
  return Object.fromEntries([...removed, ...changed]);
}

/** @param {[name: string, value: string][]} headers */
function byLowerName(headers) {
  return new Map(headers.map((header) => [header[0].toLowerCase(), header]));
}

/**
 * @param {string} line
 * @param {number} index
 * @returns {[name: string, value: string]}
 */
function parseLine(line, index) {
  const colon = line.indexOf(":");
  if (colon < 1) throw new Error(`Header ${index + 1} is not in the form Name: value.`);
  return [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
}
