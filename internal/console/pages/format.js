// Numbers, times and values as text.

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => n.toLocaleString("en");

/** @param {number} n */
export const brief = (n) => (Math.abs(n) < 10000 ? n.toLocaleString("en", { maximumFractionDigits: Math.abs(n) < 100 ? 2 : 0 }) : short.format(n));

/** @param {number} n in a second */
export const rate = (n) => `${brief(n < 10 ? Math.round(n * 10) / 10 : Math.round(n))}/s`;

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} s seconds */
export function span(s) {
  const [unit, size] = Object.entries({ d: 86400, h: 3600, min: 60 }).find(([, size]) => s >= 2 * size) ?? ["s", 1];
  return `${Math.round(Math.max(s, 0) / size)} ${unit}`;
}

/** @param {string|number} [time] */
export function ago(time) {
  if (!time) return "never";
  const seconds = (Date.now() - new Date(time).getTime()) / 1000;
  return seconds < 3 ? "just now" : `${span(seconds)} ago`;
}

/** Gives the time of day, with the date unless that is today. @param {string|number} time */
export function clock(time) {
  const t = new Date(time);
  const day = t.toDateString() === new Date().toDateString() ? "" : `${t.toLocaleDateString(undefined, { month: "short", day: "numeric" })} `;
  return day + t.toLocaleTimeString(undefined, { hourCycle: "h23" });
}

/** @param {unknown} value */
export const json = (value) => JSON.stringify(value ?? null);

/** Ends text that is too long in an ellipsis. @param {string} text @param {number} most */
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** @typedef {{payload: string, base64?: boolean, size?: number}} Payload size is set if only the first bytes are here */
/**
 * @typedef {Payload & {topic: string, qos?: number, retained?: boolean, props?: Record<string, string>,
 *   content_type?: string, response_topic?: string}} Message
 */

/** @param {Payload} m */
export function bytesOf(m) {
  return m.base64 ? Uint8Array.from(atob(m.payload), (c) => c.charCodeAt(0)) : new TextEncoder().encode(m.payload);
}

/** Valid UTF-8 with a control character is not text, since a page would not show that character. @param {Payload} m */
export const isText = (m) => !m.base64 && !/[^\P{Cc}\t\n\r]/u.test(m.payload);

/** @param {Uint8Array} data */
const hex = (data) => [...data].map((byte) => byte.toString(16).padStart(2, "0")).join(" ");

/** Writes 8 bytes a line, after their offset. @param {Uint8Array} data */
export function hexDump(data) {
  const line = (/** @type {number} */ at) => `${at.toString(16).padStart(4, "0")}  ${hex(data.subarray(at, at + 8))}`;
  return Array.from({ length: Math.ceil(data.length / 8) }, (_, i) => line(8 * i)).join("\n");
}

/** Gives the start of a payload for a list: as it is, or in hex if it is not text. @param {Payload} m */
export function payload(m) {
  const start = { ...m, payload: m.payload.slice(0, 400) };
  const text = isText(start) ? start.payload : `hex ${hex(bytesOf(start))}`;
  return m.size || start.payload !== m.payload ? `${text}…` : text;
}

const natural = new Intl.Collator("en", { numeric: true });

/** Lists elements as people order names, with line_2 before line_10. @template T @param {Record<string, T>} elements */
export const byName = (elements) => Object.entries(elements).sort(([a], [b]) => natural.compare(a, b));

/** Starts text with a capital, unless it starts with a name such as a file's or a URL. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z']*(?:[ ,;]|$))/, (first) => first.toUpperCase());
