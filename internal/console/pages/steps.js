// What each stage of a trigger made of a message.

import { h } from "./dom.js";
import { json, plural } from "./format.js";
import { badge, button, table } from "./parts.js";

/** @typedef {{stage: string, step?: string, value?: unknown, pinned?: boolean, remark?: string, error?: string, after?: string, filled?: {key: string, text: string}[]}} Step */
/** @typedef {{topic: string, steps: Step[]|null, more?: number, calls: number, dead?: string[], notes?: string[], test: string}} Evaluation */

/** @param {Evaluation} e */
export const verdict = (e) => (e.dead ? badge("bad", "dead letter") : badge(e.calls > 0 ? "good" : "idle", e.calls > 0 ? plural(e.calls, "call") : "no call"));

/** @param {Step[]} lines @param {(step: Step) => void} [pin] */
export function steps(lines, pin) {
  return table(["Stage.stage", "Gives.fill", ".number"], lines.map((s) => ({
    key: s.step ?? s.stage,
    cells: [
      s.step ? [h("span.muted", `${s.stage}\u00a0› `), h("strong", s.step)] : h("strong", s.stage),
      [
        "value" in s && h("code.wrap", json(s.value)), s.pinned && badge("warn", "pinned"), s.error && h("span.error", s.error),
        (s.remark || s.after) && h("span.muted.remark", [s.after && `${s.after} later`, s.remark].filter(Boolean).join(": ")),
        (s.filled ?? []).map((f) => h("div", h("span.muted", `${f.key} `), h("code.wrap", f.text))),
      ],
      pin && s.step && s.stage !== "service" && Object.assign(button("Pin", () => pin(s), "small"), { ariaLabel: `Pin ${s.step}` }),
    ],
  })));
}
