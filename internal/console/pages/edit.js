// Editing the config's files: problems at their lines, and a review before each save.

import { addTrigger } from "./add-trigger.js";
import { call, get, Refusal, request, url } from "./api.js";
import { fill, h } from "./dom.js";
import { editor } from "./editor.js";
import { plural, sentence } from "./format.js";
import { refresh, status } from "./live.js";
import { badge, button, card, confirmed, dialog, heading, notice, select, toast } from "./parts.js";

/** @typedef {{pos: {file: string, line: number, col: number}, message: string, warning: boolean}} Problem */
/** @typedef {{ok: boolean, problems: Problem[], tests: {name: string, passed: boolean, failure?: {step: number, message: string}}[], diff: string}} Review */

/** Unsaved edits by file, which outlive a visit to another page. @type {Map<string, {text: string, etag: string}>} */
const drafts = new Map();
addEventListener("beforeunload", (e) => drafts.size > 0 && e.preventDefault());

/** @param {import("./app.js").Visit} visit */
export async function editPage(visit) {
  const { main, signal, session, query } = visit;
  const { body: saved, etag: savedTag } = await request("GET", url`/config?file=${query.get("file") ?? ""}`);
  const { file, files } = saved;
  const { text, etag } = drafts.get(file) ?? { text: saved.text, etag: savedTag };
  const send = async (method, path, draft) => (await request(method, path + url`?file=${file}`, { text: draft }, { "If-Match": etag })).body;
  const reopen = async () => {
    drafts.delete(file);
    query.delete("add");
    // The control that had the focus goes with the old page, and so does an open dialog's way back to it.
    document.querySelector("dialog")?.close();
    await editPage(visit);
    main.focus({ preventScroll: true });
  };

  const [findings, state] = [h("div.body.stack", { "aria-live": "polite" }), h("span")];
  let timer = 0;
  const code = editor(text, { readonly: !session.edit, label: file, changed() {
    if (code.text() === saved.text) drafts.delete(file);
    else drafts.set(file, { text: code.text(), etag });
    showState();
    clearTimeout(timer);
    timer = setTimeout(checkQuietly, 600);
  } });
  signal.addEventListener("abort", () => clearTimeout(timer));

  /** @returns {Promise<Review>} */
  async function check() {
    const draft = code.text();
    /** @type {Review} */
    const review = await (session.edit ? send("POST", "/config/check", draft) : get(url`/config/check?file=${file}`));
    if (draft === code.text()) {
      code.mark(review.problems.filter((p) => p.pos.file === file).map((p) => ({ line: p.pos.line, tone: p.warning ? "warn" : "bad", text: p.message })));
      fill(findings, report(review, file, code.goTo));
    }
    return review;
  }
  const checkQuietly = () => check().catch((e) => {
    if (!(e instanceof Refusal)) throw e;
    fill(findings, notice("bad", sentence(e.message)));
  });

  async function save() {
    clearTimeout(timer);
    const draft = code.text();
    const review = await check();
    if (!review.ok) return toast("It cannot be saved until its errors are fixed and its tests pass", "bad");
    dialog("Save and reload?", [h("p.muted", `${passed(review)} Only what has changed restarts.`), difference(review.diff)], {
      submit: "Save and reload", wide: true,
      async work() {
        await send("PUT", "/config", draft);
        toast("Saved and reloaded");
        await Promise.all([refresh(), reopen()]);
      },
    });
  }

  const add = async () => addTrigger(await status(), code);
  const saveButton = button("Review and save", save, "primary");
  const discard = button("Discard", () => confirmed("Discard your edit?", "The file is read from disk again.", "Discard", reopen));
  function showState() {
    saveButton.disabled = discard.disabled = !drafts.has(file);
    fill(state, drafts.has(file) && badge("warn", "not saved"));
  }
  main.onkeydown = (e) => {
    if (e.key !== "s" || !(e.ctrlKey || e.metaKey)) return;
    e.preventDefault();
    saveButton.click();
  };

  const title = files.length > 1 ? select({ "aria-label": "File", onchange: (e) => (location.hash = url`#/edit?file=${e.target.value}`) }, files, file) : h("code.line", file);
  const hidden = saved.text.includes("<hidden-") && h("p.foot", "A marker such as ", h("code", "<hidden-…>"), " stands for a secret.",
    saved.broken && " The YAML is broken, so all that may be one is hidden.", session.edit && " Leave a marker to keep what it stands for, or type over it.");
  const source = card([title, state], [code.element, hidden]);
  const reload = button("Reload", async () => {
    await call("POST", "/reload");
    toast("Reloaded");
    await Promise.all([refresh(), drafts.has(file) || reopen()]);
  });
  fill(main, heading("Edit", session.edit ? [button("Add a trigger", add), reload, discard, saveButton] : reload),
    !session.edit && notice("idle", "Editing is off, since a config can start programs. To allow it, set ", h("code", "console: {edit: true}"), " and restart."),
    h("div.split.aside", source, card("Check", findings)));
  showState();
  if (session.edit && query.has("add")) await add();
  await checkQuietly();
}

/** @param {Review} review */
const passed = ({ tests }) => (tests.length > 0 ? `The config is valid, and ${plural(tests.length, "test")} passed.` : "The config is valid. It has no tests.");

/** @param {Review} review @param {string} file @param {(line: number, col: number) => void} goTo */
function report(review, file, goTo) {
  const where = ({ pos }) => (pos.file === file && pos.line > 0 ? button(`Line ${pos.line}`, () => goTo(pos.line, pos.col), "link") : h("strong", `${pos.file}:${pos.line}`));
  return [
    review.ok && notice("good", passed(review)),
    review.problems.slice(0, 50).map((p) => notice(p.warning ? "warn" : "bad", where(p), " ", p.message)),
    review.tests.filter((t) => !t.passed).map((t) => notice("bad", h("strong", `Test “${t.name}” fails at step ${t.failure?.step}`), "\n", t.failure?.message)),
  ];
}

/** @param {string} diff a unified one, with three lines of heading */
function difference(diff) {
  /** @type {Record<string, string>} */
  const looks = { "+": "added", "-": "removed", "@": "muted" };
  return h("pre.diff", { tabindex: 0 }, diff.trimEnd().split("\n").slice(3).map((line) => h(`div.${looks[line[0]] ?? ""}`, line)));
}
