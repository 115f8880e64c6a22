// A running trigger's stages with their counts, and the variables that they keep.

import { url } from "./api.js";
import { h } from "./dom.js";
import { count, json, shorten } from "./format.js";
import { listing } from "./paging.js";
import { card, empty, search, table } from "./parts.js";

/** @typedef {{name: string, kind: string, services?: string[], entered: number, keys: number, buffered: number}} Stage */

/** @param {Stage[]} stages */
export function stageCard(stages) {
  return stages.length > 0 && card(["Stages", h("small", "since Sluice was started or the trigger was changed")],
    table(["Stage.fill", "Came in.number", "Holds.number", "Keys.number"], stages.map((s) => ({
      key: s.name,
      cells: [[h("strong", s.name), s.services && h("span.muted", ` to ${s.services.join(", ")}`)], count(s.entered), count(s.buffered), count(s.keys)],
    }))));
}

/** @param {string} trigger */
export function stateCard(trigger) {
  let key = "";
  /** @param {{stage: string, key: unknown, variables: unknown}[]} rows */
  const show = (rows) => (rows.length === 0 ? empty(key ? "No key matches" : "It has no state yet") :
    table(["Stage", "Key", "Variables.fill"], rows.map((r) => ({
      key: json([r.stage, r.key]),
      cells: [r.stage, r.key === null ? h("span.muted", "all messages") : h("code", json(r.key)), h("code.wrap", shorten(json(r.variables), 2000))],
    }))));
  const list = listing((after) => url`/triggers/${trigger}/state?limit=20&key=${key}&after=${after}`, show);
  const finder = search("Find a key", (text) => {
    key = text;
    return list.restart();
  });
  return { element: card("State", list.element, finder), load: list.load };
}
