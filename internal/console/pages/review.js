// What a draft would do, and the dialog that saves it.

import { Refusal, url } from "./api.js";
import { differences } from "./differences.js";
import { fill, h } from "./dom.js";
import { drafts, sender } from "./drafts.js";
import { plural, sentence } from "./format.js";
import { refresh } from "./live.js";
import { badge, button, dialog, notice, toast } from "./parts.js";

/** @typedef {{pos: {file: string, line: number, col: number}, message: string, warning: boolean}} Problem */
/**
 * @typedef {{ok: boolean, problems: Problem[], tests: {name: string, passed: boolean, failure?: {step: number, message: string}}[],
 *   changes?: {file: string, diff: string, on_disk?: boolean}[], version?: string}} Review
 */

/** @param {Review} review */
const passed = ({ tests }) => (tests.length > 0 ? `The config is valid, and ${plural(tests.length, "test")} passed.` : "The config is valid. It has no tests.");

/** @param {Review} review @param {string} [file] the one that is open @param {(line: number, col: number) => void} [goTo] */
export function report(review, file, goTo) {
  const where = (/** @type {Problem} */ { pos }) => (goTo && pos.file === file && pos.line > 0 ?
    button(`Line ${pos.line}`, () => goTo(pos.line, pos.col), "link") : h("a", { href: url`#/edit?file=${pos.file}` }, `${pos.file}:${pos.line}`));
  return [
    review.ok && notice("good", passed(review)),
    review.problems.slice(0, 50).map((p) => notice(p.warning ? "warn" : "bad", where(p), " ", p.message)),
    review.tests.filter((t) => !t.passed).map((t) => notice("bad", h("strong", `Test “${t.name}” fails at step ${t.failure?.step}`), "\n", t.failure?.message)),
  ];
}

/** @param {string} diff a unified one, with three lines of heading */
export function textDifference(diff) {
  /** @type {Record<string, string>} */
  const looks = { "+": "added", "-": "removed", "@": "muted" };
  const line = (/** @type {string} */ text) => h(`div.${looks[text[0]] ?? ""}`, text[0] === "@" ? "…" : text);
  return h("pre.diff", { tabindex: 0 }, diff.trimEnd().split("\n").slice(3).map(line));
}

/**
 * Shows all that would go live with a draft and those of the other files, and saves them once that is confirmed.
 * @param {string} file @param {import("./drafts.js").Draft} draft @param {() => unknown} saved
 * @param {HTMLElement} [toEditor] a button that takes the draft to the editor, from a page that cannot change tests
 */
export async function reviewAndSave(file, draft, saved, toEditor) {
  const send = sender(file, draft);
  /** @type {Review} */
  const review = await send("POST", "/config/check");
  if (!review.ok) {
    const remedy = toEditor && review.tests.some((t) => !t.passed) && " If the new result is right, change what the test expects in the editor.";
    const reasons = [h("p", "Its errors must be fixed, and its tests must pass.", remedy), report(review)];
    return void dialog("This cannot be saved yet", reasons, { wide: true, more: toEditor });
  }
  const effect = h("div.stack", { "aria-live": "polite" }, h("p.muted", "Running the kept messages through both configs…"));
  dialog("Save and reload?", [
    h("p.muted", `${passed(review)} Only what has changed restarts.`),
    (review.changes ?? []).map((c) => [
      h("h3.wrap", c.file, " ", c.on_disk && badge("warn", "also changed outside this draft")),
      c.diff ? textDifference(c.diff) : h("p.muted", "Its change cannot be shown."),
    ]),
    h("h3", "On the kept history"), effect,
  ], {
    submit: "Save and reload", wide: true,
    async work() {
      await send("PUT", "/config", { reviewed: review.version });
      drafts.clear();
      toast("Saved and reloaded");
      await refresh();
      await saved();
    },
  });
  send("POST", "/config/diff").then((diffs) => fill(effect, differences(diffs)), (e) => {
    if (!(e instanceof Refusal)) throw e;
    fill(effect, notice("warn", sentence(e.message)));
  });
}
