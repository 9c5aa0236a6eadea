// Showing bytes that someone else wrote.

/** Characters that print nothing, or that reorder their neighbours. Tabs and line feeds stay. */
export const HIDDEN = /((?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/gu;

/**
 * Spells out each hidden character, as \x1b or \u{202e}.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(HIDDEN, (char) => {
    const code = char.codePointAt(0) ?? 0;
    return code < 0x100 ? `\\x${hex(code, 2)}` : `\\u{${hex(code, 4)}}`;
  });
}

/**
 * Lays bytes out as hexdump -C does.
 * @param {string} bytes one byte a character, as atob gives them
 */
export function hexDump(bytes) {
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += 16) {
    const row = bytes.slice(offset, offset + 16);
    const codes = [...row].map((byte) => hex(byte.charCodeAt(0), 2)).join(" ");
    lines.push(`${hex(offset, 8)}  ${codes.padEnd(47)}  |${row.replace(/[^ -~]/g, ".")}|`);
  }
  return lines.join("\n");
}

/**
 * Indents JSON, or returns null for other text. It moves only white space:
 * parsing and printing would round large numbers and drop repeated keys.
 * @param {string} text
 */
export function indentJSON(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, 20));
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (token === "{" || token === "[" || token === ",") return token + newline();
    if (token === "}" || token === "]") return newline() + token;
    return token === ":" ? ": " : token.trim();
  });
}

/**
 * @param {number} value
 * @param {number} digits
 */
function hex(value, digits) {
  return value.toString(16).padStart(digits, "0");
}
