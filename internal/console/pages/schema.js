// The config's schema, for forms and completion.

import { get } from "./api.js";

/**
 * @typedef {{type?: string[], description?: string, default?: unknown, enum?: unknown[], pattern?: string, required?: string[], items?: Schema,
 *   properties?: Record<string, Schema>, patternProperties?: Record<string, Schema>, anyOf?: Schema[]}} Schema
 */
/** @typedef {{schema: Schema, stages: string[], services: string[], variables: string[]}} Vocabulary */

/** @type {Vocabulary|undefined} */
let known;

/** @returns {Promise<Vocabulary>} */
export const vocabulary = async () => (known ??= await get("/config/vocabulary"));

/** Lists the forms that a value may have, except that of a ${VARIABLE}. @param {Schema} s @returns {Schema[]} */
export const formsOf = (s) => (s.anyOf ? s.anyOf.flatMap(formsOf) : s.pattern ? [] : [s]);

/** Lists the words among which a value is chosen, if it is. @param {Schema} s */
export const wordsOf = (s) => [...new Set(formsOf(s).flatMap((f) => f.enum ?? (f.type?.join() === "boolean" ? [true, false] : [])).map(String))];

/** @param {Schema} s @returns {Record<string, Schema>} */
export const keysOf = (s) => formsOf(s).find((f) => f.properties)?.properties ?? {};

/** Whether a value is the user's own: an expression, a chain or data. @param {Schema} s */
export const isFree = (s) => !s.type && !s.anyOf && !s.enum;

/** Follows keys, passing through lists. @param {Schema} s @param {...string} path @returns {Schema|undefined} */
export function at(s, ...path) {
  if (path.length === 0 || isFree(s)) return s;
  const next = Object.hasOwn(keysOf(s), path[0]) ? keysOf(s)[path[0]] : formsOf(s).find((f) => f.patternProperties?.[""])?.patternProperties?.[""];
  return next && at(next, ...path.slice(1));
}
