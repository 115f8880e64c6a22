// Unsaved edits of the config's files, which outlive a visit to another page and are sent together.

import { request, url } from "./api.js";

/** @typedef {{text: string, etag: string, base: string}} Draft base is the text that was read with that etag */
/** @typedef {{file: string, files: string[], text: string, etag: string, broken: boolean, deleted?: boolean}} Reading */

/** By file. @type {Map<string, Draft>} */
export const drafts = new Map();
addEventListener("beforeunload", (e) => drafts.size > 0 && e.preventDefault());

/** Reads a file as it is on disk. @param {string} file @param {string} [trigger] picks the file that has it @returns {Promise<Reading>} */
export async function read(file, trigger = "") {
  const { body, etag } = await request("GET", url`/config?file=${file}&trigger=${trigger}`);
  return { ...body, etag };
}

/** Gives a file's draft, or else one that changes nothing. @param {Reading} saved @returns {Draft} */
export const draftOf = ({ file, text, etag }) => drafts.get(file) ?? { text, etag, base: text };

/**
 * Gives a function that sends a draft of one file, with the present drafts of all others.
 * @param {string} file @param {Draft} draft
 * @returns {(method: string, path: string, more?: object) => Promise<any>}
 */
export function sender(file, { text, etag }) {
  const others = [...drafts].filter(([other]) => other !== file).map(([other, d]) => ({ file: other, text: d.text, etag: d.etag }));
  return async (method, path, more) => (await request(method, path + url`?file=${file}`, { text, others, ...more }, { "If-Match": etag })).body;
}

/** Gives the unified diff from a draft's base to what is on disk now. @param {Draft} draft @param {Reading} saved */
export async function otherChange(draft, saved) {
  const { diff } = await sender(saved.file, { ...draft, etag: saved.etag })("POST", "/config/check", { text: draft.base, others: [] });
  return /** @type {string} */ (diff).replace(/^[+-]/gm, (sign) => (sign === "+" ? "-" : "+"));
}

/** Makes the changes of a unified diff in a text. It gives undefined if one has no single place there. @param {string} text @param {string} diff */
export function applied(text, diff) {
  let result = `\n${text.replace(/\n?$/, "\n")}`;
  for (const hunk of diff.split(/^@@.*\n/m).slice(1)) {
    const lines = hunk.split("\n").filter((line) => /^[ +-]/.test(line));
    const [first, last] = [lines.findIndex((line) => line[0] !== " "), lines.findLastIndex((line) => line[0] !== " ")];
    /** @param {number} context lines around the change @param {string} without */
    const side = (context, without) =>
      `\n${lines.slice(Math.max(first - context, 0), last + 1 + context).filter((l) => l[0] !== without).map((l) => `${l.slice(1)}\n`).join("")}`;
    const fits = [3, 1, 0].find((context) => side(context, "+") !== "\n" && result.split(side(context, "+")).length === 2);
    if (fits === undefined) return undefined;
    result = result.split(side(fits, "+")).join(side(fits, "-"));
  }
  return result.slice(1);
}
