// Editing the config's files: problems at their lines, and a review before each save.

import { call, get, Refusal, url } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { applied, draftOf, drafts, otherChange, read, sender } from "./drafts.js";
import { editor } from "./editor.js";
import { plural, sentence } from "./format.js";
import { refresh } from "./live.js";
import { badge, button, card, confirmed, heading, notice, options, toast } from "./parts.js";
import { report, reviewAndSave, textDifference } from "./review.js";

/** @typedef {import("./review.js").Review} Review */

/** The text that a form has written, for the page to put in as one step that can be undone. @type {string|undefined} */
let handed;

/** @param {string} file @param {string} text */
export function editWith(file, text) {
  handed = text;
  location.hash = url`#/edit?file=${file}`;
}

export const editingIsOff = () =>
  notice("idle", "Editing is off, since a config can start programs. To allow it, set ", h("code", "console: {edit: true}"), " and restart.");

/** @param {import("./app.js").Visit} visit */
export async function editPage(visit) {
  const { main, signal, session, query } = visit;
  const written = handed;
  handed = undefined;
  const saved = await read(query.get("file") ?? "");
  const { file, files } = saved;
  const { text, etag, base } = draftOf(saved);
  const reopen = async () => {
    // The control that had the focus goes with the old page, and so does an open dialog's way back to it.
    document.querySelector("dialog")?.close();
    clearTimeout(timer);
    await editPage(visit);
    main.focus({ preventScroll: true });
  };

  const [findings, conflicts, state] = [h("div.body.stack", { "aria-live": "polite" }), h("div.stack"), h("span")];
  const picker = h("select", { "aria-label": "File", onchange: () => (location.hash = url`#/edit?file=${picker.value}`) });
  let timer = 0;
  const code = editor(text, { readonly: !session.edit, label: file, changed });
  const draft = () => ({ text: code.text(), etag, base });
  signal.addEventListener("abort", () => clearTimeout(timer));

  function changed() {
    if (code.text() === base && etag === saved.etag) drafts.delete(file);
    else drafts.set(file, draft());
    showState();
    clearTimeout(timer);
    timer = setTimeout(check, 600);
  }

  async function check() {
    const checked = code.text();
    try {
      /** @type {Review} */
      const review = await (session.edit ? sender(file, draft())("POST", "/config/check") : get(url`/config/check?file=${file}`));
      if (checked !== code.text()) return;
      code.mark(review.problems.filter((p) => p.pos.file === file).map((p) => ({ line: p.pos.line, tone: p.warning ? "warn" : "bad", text: p.message })));
      const waiting = (review.changes ?? []).filter((c) => c.on_disk).map((c) => c.file);
      fill(conflicts);
      fill(findings, report(review, file, code.goTo), waiting.length > 0 && notice("warn", `Changed on disk, and not running yet: ${waiting.join(", ")}`));
    } catch (e) {
      if (!(e instanceof Refusal)) throw e;
      fill(findings, notice("bad", sentence(e.message)));
      if (e.status === 412) await showConflicts();
    }
  }

  /** Shows what has changed on disk under each draft. The drafts stay. */
  async function showConflicts() {
    const cards = [];
    for (const [name, mine] of new Map([...drafts, [file, draft()]])) {
      const now = await read(name);
      if (now.etag === mine.etag) continue;
      if (!drafts.has(name)) return reopen();
      const diff = await otherChange(mine, now);
      const goOn = (/** @type {(text: string) => string|undefined} */ next) => () => {
        const merged = next(drafts.get(name)?.text ?? mine.text);
        if (merged === undefined) throw new Refusal(409, "both change the same lines; copy what you need of it by hand, then keep only your draft");
        drafts.set(name, { text: merged, etag: now.etag, base: now.text });
        return reopen();
      };
      cards.push(card(`${name} was ${now.deleted ? "deleted" : "changed"} while you edited it`,
        h("div.body.stack", h("p", "Your draft is kept below.", diff && " This is the other change:"), diff && textDifference(diff)),
        button("Keep only my draft", goOn((mineNow) => mineNow), "small"),
        diff && button("Add it to my draft", goOn((mineNow) => applied(mineNow, diff)), "small.primary")));
    }
    fill(conflicts, cards);
  }

  const saveButton = button("Review and save", () => reviewAndSave(file, draft(), reopen).catch((e) => {
    if (!(e instanceof Refusal) || e.status !== 412) throw e;
    return check();
  }), "primary");
  const discard = button("Discard", () => confirmed("Discard your edit?", `${file} is read from disk again.`, "Discard", () => {
    drafts.delete(file);
    return reopen();
  }));
  function showState() {
    discard.disabled = !drafts.has(file);
    saveButton.disabled = drafts.size === 0 && !saved.deleted;
    fill(state, drafts.size > 0 && badge("warn", drafts.size === 1 && drafts.has(file) ? "not saved" : `${plural(drafts.size, "file")} not saved`));
    patch(picker, options(files.map((name) => [name, drafts.has(name) ? `${name} (edited)` : name]), file));
  }
  main.onkeydown = (e) => {
    if (e.key !== "s" || !(e.ctrlKey || e.metaKey)) return;
    e.preventDefault();
    saveButton.click();
  };

  const hidden = saved.text.includes("<hidden-") && h("p.foot", "A marker such as ", h("code", "<hidden-…>"), " stands for a secret.",
    saved.broken && " The YAML is broken, so all that may be one is hidden.", session.edit && " Leave a marker to keep what it stands for, or type over it.");
  const source = card([files.length > 1 ? picker : h("code.line", file), state], [code.element, hidden]);
  const reload = button("Reload", async () => {
    await call("POST", "/reload");
    toast("Reloaded");
    await Promise.all([refresh(), reopen()]);
  });
  fill(main, heading("Edit", session.edit ? [h("a.button", { href: "#/edit/trigger" }, "Make a trigger"), reload, discard, saveButton] : reload),
    !session.edit && editingIsOff(),
    saved.deleted && notice("warn", "This file has been deleted. This is the text that still runs", session.edit && ", and saving makes the file again", "."),
    conflicts, h("div.split.aside", source, card("Check", findings)));
  showState();
  if (written !== undefined) code.replace(written);
  await check();
}
