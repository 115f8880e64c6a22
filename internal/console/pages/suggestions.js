// The list of completions under the editor's caret.

import { complete } from "./complete.js";
import { fill, h } from "./dom.js";
import { explained } from "./parts.js";
import { vocabulary } from "./schema.js";

/** @param {HTMLTextAreaElement} area */
export function suggestions(area) {
  const element = h("div.suggestions", { id: "suggestions", role: "listbox", "aria-label": "Completions, which Tab takes", hidden: true });
  /** @type {ReturnType<typeof complete>} */
  let found = { typed: "", suggestions: [] };
  let chosen = 0;

  function draw() {
    element.hidden = found.suggestions.length === 0;
    fill(element, found.suggestions.map((s, i) => h("div", {
      id: `suggestion${i}`, role: "option", "aria-selected": String(i === chosen),
      onmousedown: (/** @type {Event} */ e) => take(e, i),
    }, h("code", s.text), h("small.line", s.doc))));
    area.setAttribute("aria-activedescendant", element.hidden ? "" : `suggestion${chosen}`);
    element.children[chosen]?.scrollIntoView({ block: "nearest" });
  }

  function hide() {
    found = { typed: "", suggestions: [] };
    draw();
  }

  /** @param {Event} e @param {number} i */
  function take(e, i) {
    e.preventDefault();
    document.execCommand("insertText", false, found.suggestions[i].text.slice(found.typed.length));
    hide();
  }

  /** @param {boolean} asked */
  const offer = (asked) => explained(async () => {
    const known = await vocabulary();
    const before = area.value.slice(0, area.selectionStart);
    const lines = before.split("\n");
    [found, chosen] = [complete(known, before, asked), 0];
    element.style.setProperty("--line", lines.length);
    element.style.setProperty("--column", lines[lines.length - 1].length - found.typed.length);
    if (document.activeElement === area) draw();
  });

  area.setAttribute("aria-controls", element.id);
  area.addEventListener("input", (e) => (/** @type {InputEvent} */ (e).data?.length === 1 ? offer(false) : hide()));
  area.addEventListener("blur", hide);
  area.addEventListener("click", hide);
  area.addEventListener("keydown", (e) => {
    const many = found.suggestions.length;
    if (e.key === " " && e.ctrlKey) {
      e.preventDefault();
      offer(true);
    } else if (many > 0 && e.key === "Tab" && !e.shiftKey) {
      take(e, chosen);
    } else if (many > 0 && (e.key === "ArrowDown" || e.key === "ArrowUp")) {
      e.preventDefault();
      chosen = (chosen + (e.key === "ArrowDown" ? 1 : many - 1)) % many;
      draw();
    } else {
      hide();
    }
  });
  return element;
}
