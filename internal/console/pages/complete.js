// What may be typed at a place in a config: keys, words to choose from, and variables.

import { at, isFree, keysOf, wordsOf } from "./schema.js";

/** @typedef {{text: string, doc?: string}} Suggestion */

const mostSuggestions = 8;

/** Gives the keys of the blocks that a line is in. @param {string[]} above the lines before it @param {number} depth */
function blockPath(above, depth) {
  const path = [];
  for (let i = above.length - 1; i >= 0 && depth > 0; i--) {
    const found = /^([ -]*)([\w.-]+):(?:\s|$)/.exec(above[i]);
    if (!found || found[1].length >= depth) continue;
    path.unshift(found[2]);
    depth = found[1].length;
  }
  return path;
}

/**
 * @param {import("./schema.js").Vocabulary} vocabulary @param {string} before the text up to the caret
 * @param {boolean} asked lists also when nothing is typed yet
 * @returns {{typed: string, suggestions: Suggestion[]}}
 */
export function complete({ schema, variables }, before, asked) {
  const above = before.split("\n");
  const line = above.pop() ?? "";
  const typed = /[\w.$]*$/.exec(line)?.[0] ?? "";
  const lead = line.slice(0, line.length - typed.length);
  /** The keys of each bracket that is open on this line, and the key whose value is being typed. */
  const [path, opened] = [blockPath(above, line.search(/[^ -]|$/)), /** @type {boolean[]} */ ([])];
  let key = "";
  for (const [token, name] of lead.matchAll(/"[^"]*"|'[^']*'|([\w.-]+): |[{},]|(?:^|\s)#/g)) {
    if (token.trim() === "#") return { typed, suggestions: [] };
    if (name) key ||= name;
    else if (token === "{" && opened.push(!!key) && key) path.push(key);
    else if (token === "}" && opened.pop()) path.pop();
    if (token === "{" || (token === "," && opened.length > 0)) key = "";
  }
  const here = at(schema, ...path, ...(key ? [key] : []));
  /** @type {Suggestion[]} */
  let all = [];
  if (/\{\{[^}]*$/.test(lead) || (key && here && isFree(here) && path[0] !== "tests")) all = variables.map((text) => ({ text, doc: "a variable" }));
  else if (here && key) all = wordsOf(here).map((text) => ({ text }));
  else if (here) all = Object.entries(keysOf(here)).map(([name, s]) => ({ text: `${name}: `, doc: s.description }));
  return { typed, suggestions: all.filter((s) => (typed || asked) && s.text.startsWith(typed) && s.text !== typed).slice(0, asked ? all.length : mostSuggestions) };
}
