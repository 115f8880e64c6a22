// A text area for YAML. Its own text is invisible, and lies on a copy that has line numbers, colours and marks.

import { h } from "./dom.js";
import { input } from "./parts.js";
import { suggestions } from "./suggestions.js";

/** @typedef {{line: number, tone: string, text: string}} Mark */
/** @typedef {ReturnType<typeof editor>} Editor */

// A longer text is shown plain, to keep typing quick.
const mostLines = 10000;
const token = /("(?:[^"\\]|\\.)*"|'[^']*')|((?:^|\s)#.*)|(\b[\w.-]+(?=:(?:\s|$)))|(<hidden-\d+>|\$\{\w+\})/g;
const looks = ["string", "comment", "key", "secret"];

/** @param {string} line */
function coloured(line) {
  const parts = [];
  let done = 0;
  for (const found of line.length < 1000 ? line.matchAll(token) : []) {
    parts.push(line.slice(done, found.index), h(`span.${looks[found.slice(1).findIndex(Boolean)]}`, found[0]));
    done = found.index + found[0].length;
  }
  return [parts, line.slice(done)];
}

/** @param {string} text @param {{readonly: boolean, label: string, changed: () => void}} options */
export function editor(text, { readonly, label, changed }) {
  const area = input({ readonly, wrap: "off", "aria-label": label, oninput: edited, onkeydown: keepIndent }, "textarea");
  const shown = h("div.lines", { "aria-hidden": "true" });
  const element = h("div.editor", h("div", shown, area, !readonly && suggestions(area)));
  /** The lines that the copy has. @type {string[]} */
  let drawn = [];

  /** Redraws only the lines between the first and the last that have changed. */
  function draw() {
    const all = area.value.split("\n");
    const lines = all.length > mostLines ? [] : all;
    element.classList.toggle("plain", lines.length === 0);
    const common = Math.min(lines.length, drawn.length);
    let [same, sameAtEnd] = [0, 0];
    while (same < common && lines[same] === drawn[same]) same++;
    while (same + sameAtEnd < common && lines.at(-1 - sameAtEnd) === drawn.at(-1 - sameAtEnd)) sameAtEnd++;
    const old = [...shown.children];
    old.slice(same, old.length - sameAtEnd).forEach((line) => line.remove());
    const fresh = new DocumentFragment();
    for (const line of lines.slice(same, lines.length - sameAtEnd)) fresh.append(h("div", coloured(line)));
    shown.insertBefore(fresh, old[old.length - sameAtEnd] ?? null);
    drawn = lines;
    if (lines.length > 0) area.scrollTo(0, 0);
  }

  function edited() {
    draw();
    changed();
  }

  /** @param {KeyboardEvent} e */
  function keepIndent(e) {
    if (e.key !== "Enter" || e.isComposing || readonly) return;
    e.preventDefault();
    const before = area.value.slice(0, area.selectionStart);
    const line = before.slice(before.lastIndexOf("\n") + 1);
    // Only execCommand keeps the browser's undo history.
    document.execCommand("insertText", false, `\n${line.match(/^ */)[0]}${line.endsWith(":") ? "  " : ""}`);
  }

  area.value = text;
  draw();
  return {
    element,
    text: () => area.value,
    /** Changes the text in one step that can be undone, and shows where. @param {string} next */
    replace(next) {
      const old = area.value;
      const common = Math.min(old.length, next.length);
      let [from, sameAtEnd] = [0, 0];
      while (from < common && old[from] === next[from]) from++;
      while (from + sameAtEnd < common && old.at(-1 - sameAtEnd) === next.at(-1 - sameAtEnd)) sameAtEnd++;
      // Whole lines are replaced, so that no character is cut in two.
      from = old.slice(0, from).lastIndexOf("\n") + 1;
      while (sameAtEnd > 0 && old.at(-sameAtEnd) !== "\n") sameAtEnd--;
      area.focus({ preventScroll: true });
      area.setSelectionRange(from, old.length - sameAtEnd);
      document.execCommand("insertText", false, next.slice(from, next.length - sameAtEnd));
      this.goTo(old.slice(0, from).split("\n").length, 1);
    },
    /** @param {Mark[]} marks */
    mark(marks) {
      for (const line of shown.querySelectorAll(":scope > [data-problem]")) {
        line.className = "";
        delete line.dataset.problem;
      }
      for (const { line, tone, text } of marks) {
        const marked = shown.children[line - 1];
        if (marked && marked.className !== "bad") [marked.className, marked.dataset.problem] = [tone, text];
      }
    },
    /** @param {number} line @param {number} col */
    goTo(line, col) {
      const at = area.value.split("\n", line - 1).reduce((n, l) => n + l.length + 1, col - 1);
      area.setSelectionRange(at, at);
      area.focus({ preventScroll: true });
      shown.children[line - 1]?.scrollIntoView({ block: "center" });
    },
  };
}
