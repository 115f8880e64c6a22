// How the results of two configs differ on recorded messages.

import { url } from "./api.js";
import { h } from "./dom.js";
import { clock, count, json, plural, sentence, shorten } from "./format.js";
import { notice, table } from "./parts.js";

/** @typedef {{services: string[], value: unknown, filled?: unknown[]}} Result */
/** @typedef {{kind: string, message?: string, time: string, topic: string, before?: Result, after?: Result, error?: string}} Example */
/**
 * @typedef {{trigger: string, messages: number, same: number, changed: number, added: number, removed: number, dead: number,
 *   examples: Example[], notes?: string[]}} Diff
 */

const mostTriggers = 20;

/** @param {Diff[]} diffs */
export function differences(diffs) {
  const messages = diffs.reduce((sum, d) => sum + d.messages, 0);
  const differing = diffs.filter((d) => d.changed + d.added + d.removed + d.dead > 0);
  const untried = "A trigger that is new has no history.";
  if (messages === 0) return notice("idle", `There are no kept messages to compare on. ${untried}`);
  if (differing.length === 0) {
    return [notice("good", `No result changes, on ${plural(messages, "kept message")}. ${untried}`), notes([...new Set(diffs.flatMap((d) => d.notes ?? []))])];
  }
  return [
    table(["Trigger.fill", "Messages.number", "Same.number", "Changed.number", "Added.number", "Removed.number", "Dead.number"],
      differing.map((d) => ({ key: d.trigger, cells: [h("strong", d.trigger), ...[d.messages, d.same, d.changed, d.added, d.removed, d.dead].map(count)] }))),
    h("small", "Same, changed, added and removed count calls. Dead counts new dead letters."),
    differing.slice(0, mostTriggers).map(examples),
  ];
}

/** @param {string[]} texts */
export const notes = (texts) => texts.map((text) => notice("warn", sentence(text)));

/** Shows a diff's examples and notes. @param {Diff} d */
export function examples(d) {
  /** @param {string} sign @param {Result} r */
  const call = (sign, r) => shorten(`${sign} ${r.services.join(", ")} ${[r.value, ...(r.filled ?? [])].map(json).join(" ")}`, 1000);
  // A message opens in another tab, since leaving the page would lose the form that is being reviewed.
  /** @param {string} id @param {string} topic */
  const link = (id, topic) => h("a", { href: url`#/history?id=${id}`, target: "_blank" }, topic);
  return [d.examples.length > 0 && h("pre.diff", { tabindex: 0 }, d.examples.map((e) => [
    h("div.muted", `${d.trigger}: ${e.kind}, ${clock(e.time)} `, e.message ? link(e.message, e.topic) : e.topic),
    e.before && h("div.removed", call("-", e.before)), e.after && h("div.added", call("+", e.after)), e.error && h("div.error", e.error),
  ])), notes(d.notes ?? [])];
}
