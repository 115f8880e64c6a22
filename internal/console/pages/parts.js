// The pieces that pages share.

import { Refusal } from "./api.js";
import { h } from "./dom.js";
import { bytes, bytesOf, count, hexDump, isText, plural, sentence } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good"|"warn"|"bad"|"idle"} Tone */

const mostText = 256 * 1024;
const mostHex = 4096;

// A button's action may put another button under the pointer, which the rest of a double click or a held key must
// not press. A button of the class "repeats" may be pressed in quick succession.
for (const type of ["click", "keydown"]) {
  addEventListener(type, (e) => {
    const again = e instanceof KeyboardEvent ? e.repeat && e.key === "Enter" : /** @type {MouseEvent} */ (e).detail > 1;
    if (!again || !(e.target instanceof Element) || !e.target.closest("button:not(.repeats)")) return;
    e.preventDefault();
    e.stopPropagation();
  }, { capture: true });
}

/** @param {Child} title @param {...Child} actions */
export const heading = (title, ...actions) => h("header.heading", h("h1", title), h("div.actions", actions));

/** @param {Child} title @param {Child} body @param {...Child} actions */
export const card = (title, body, ...actions) => h("section.card", h("header", h("h2", title), h("div.actions", actions)), body);

/** @param {Tone} tone @param {Child} text */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/** @param {Tone} tone @param {...Child} text */
export const notice = (tone, ...text) => h(`div.notice.${tone}`, text);

/** @param {string} title @param {...Child} text */
export const empty = (title, ...text) => h("div.empty", h("strong", title), text.map((t) => (typeof t === "string" ? h("p", t) : t)));

/** Shows YAML, whose lines must not wrap. @param {string} text */
export const yaml = (text) => h("pre.yaml", text);

/** @param {string} label @param {Element} control @param {string} [hint] */
export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

/** A text field for names and data, which a phone must not correct. @param {Record<string, unknown>} attributes */
export const input = (attributes, tag = "input") => h(tag, { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {string} label @param {(text: string) => unknown} changed @param {string} [value] */
export function search(label, changed, value) {
  const box = input({ type: "search", name: "search", placeholder: label, "aria-label": label, value });
  box.oninput = () => explained(() => changed(box.value.trim()));
  return box;
}

/** @param {(string|string[])[]} choices each a value, or a value and its label @param {string|null} [chosen] */
export function options(choices, chosen) {
  return choices.map((o) => [o].flat()).map(([value, label]) => h("option", { value, selected: value === chosen }, label ?? value));
}

/** @param {Record<string, unknown>} attributes @param {(string|string[])[]} choices @param {string|null} [chosen] */
export const select = (attributes, choices, chosen) => h("select", attributes, options(choices, chosen));

/** @param {[string, Child, (Tone|false)?][]} items each a label, a figure and its tone */
export const figures = (items) => h("dl.figures", items.map(([label, figure, tone]) => h(`div.${tone || ""}`, h("dt", label), h("dd", figure))));

/** @param {[string, Child][]} items those without a value are left out */
export const facts = (items) => h("dl.facts", items.filter(([, v]) => v || v === 0).map(([label, v]) => [h("dt", label), h("dd", v)]));

/**
 * Makes a table that fits any width: text wraps, and where space is short each row becomes a labelled block.
 * A column's title may end in classes, as in "Count.number": number never wraps, fill takes the spare width,
 * cut ends each .line in an ellipsis, plain has no label in a block, and optional is left out of one.
 * @param {string[]} columns @param {{key: string, cells: Child[]}[]} rows
 */
export function table(columns, rows) {
  const heads = columns.map((c) => c.split(".")).map(([title, ...classes]) => ({ title, classes: classes.join(".") }));
  /** @param {Child} content @param {number} i */
  const cell = (content, i) => h(`td.${heads[i].classes}`, { "data-label": heads[i].title || null }, h("div", content));
  return h("div.scroll", h("table",
    h("thead", h("tr", heads.map(({ title, classes }) => h(`th.${classes}`, { scope: "col" }, title)))),
    h("tbody", rows.map((row) => h("tr", { "data-key": row.key }, row.cells.map(cell))))));
}

/** @param {import("./format.js").Message} m @param {[string, Child][]} [before] other facts */
export function messageFacts(m, before = []) {
  /** @type {[string, Child][]} */
  const props = Object.entries(m.props ?? {}).map(([key, text]) => [key, h("code", text)]);
  return [facts([...before, ["Topic", h("code", m.topic)], ["QoS", m.qos], ["Retained", m.retained && "yes"], ["Content type", m.content_type],
    ["Response topic", m.response_topic], ...props]), payloadView(m)];
}

/** Shows a payload with its size: as text if it is that, and in hex. @param {import("./format.js").Payload} m */
export function payloadView(m) {
  const data = bytesOf(m);
  const text = isText(m) && m.payload;
  const hex = [h("pre", { tabindex: 0 }, hexDump(data.subarray(0, mostHex))),
    data.length > mostHex && h("small", `These are the first ${bytes(mostHex)}. The download has the rest.`)];
  return h("div.payload",
    h("div.handed",
      h("span.muted", `Payload, ${plural(m.size || data.length, "byte")}`, !!m.size && `, of which the first ${bytes(data.length)} are here`),
      data.length > 0 && button("Download", () => download("payload.bin", new Blob([data])), "small")),
    text ? [
      h("pre", { tabindex: 0 }, text.slice(0, mostText)),
      text.length > mostText && h("small", `These are the first ${count(mostText)} characters. The download has the rest.`),
      h("details", h("summary", "In hex"), hex),
    ] : data.length > 0 && hex);
}

/** Has the browser save a file. @param {string} name @param {Blob} content */
export function download(name, content) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** @param {string} text @param {Tone} [tone] */
export function toast(text, tone = "good") {
  const note = h(`div.toast.${tone}`, text);
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), tone === "bad" ? 10000 : 4000);
}

/**
 * Makes an event handler of work that may be refused, and shows the refusal: in the form's
 * output if it has one. It does nothing while the same control is still busy.
 * @param {(target: any) => unknown} work
 */
export function act(work) {
  return async (/** @type {Event} */ e) => {
    e.preventDefault();
    const target = /** @type {HTMLElement} */ (e.currentTarget);
    if (target.ariaBusy) return;
    const output = target.querySelector("output");
    output?.replaceChildren();
    target.ariaBusy = "true";
    await explained(() => work(target), output).finally(() => (target.ariaBusy = null));
  };
}

/** Does work, and shows why if it is refused. @param {() => unknown} work @param {Element|null} [output] */
export async function explained(work, output) {
  try {
    await work();
  } catch (failure) {
    if (!(failure instanceof Refusal)) throw failure;
    // A form that has gone meanwhile can show nothing.
    if (output?.isConnected) output.append(notice("bad", sentence(failure.message)));
    else toast(sentence(failure.message), "bad");
  }
}

/** @param {Child} label @param {(button: HTMLButtonElement) => unknown} work @param {string} [classes] */
export const button = (label, work, classes = "") => h(`button.${classes}`, { type: "button", onclick: act(work) }, label);

/** @param {HTMLFormElement} f */
export const valuesOf = (f) => /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(f)));

/** @param {string} classes @param {(values: Record<string, string>) => unknown} work @param {...Child} children */
export const form = (classes, work, ...children) => h(`form.${classes}`, { onsubmit: act((f) => work(valuesOf(f))) }, children);

/** @param {string} text */
export function copy(text) {
  // The button itself answers, since a toast would lie under an open dialog.
  return button("Copy", async (b) => {
    try {
      await navigator.clipboard.writeText(text);
      b.textContent = "Copied";
    } catch {
      b.textContent = "Select it by hand";
    }
    setTimeout(() => (b.textContent = "Copy"), 2000);
  }, "small");
}

/**
 * Opens a dialog. With a submit label it is a form, which closes once its work has succeeded.
 * @param {string} title @param {Child} body
 * @param {{submit?: string, danger?: boolean, wide?: boolean, work?: (values: Record<string, string>) => unknown,
 *   more?: Child, once?: boolean}} [options] once is for what cannot be shown again: only its Close button closes it
 * @returns {HTMLDialogElement}
 */
export function dialog(title, body, { submit, danger, wide, work, more, once } = {}) {
  /** @param {Record<string, string>} values */
  const finish = async (values) => {
    await work?.(values);
    box.close();
  };
  const box = h(`dialog.${wide ? "wide" : ""}`, { "aria-label": title, closedby: once && "none", oncancel: () => !once, onclose: () => box.remove() },
    form("stack", finish, h("h2", title), body, h("output"),
      h("div.actions", more, button(submit ? "Cancel" : "Close", () => box.close(), "dismiss"),
        submit && h(`button.${danger ? "danger" : "primary"}`, submit))));
  document.body.append(box);
  box.showModal();
  // Enter must not confirm by accident what cannot be undone.
  if (once) box.querySelector("button").focus();
  else if (!submit || danger) box.querySelector("form > .actions > .dismiss").focus({ preventScroll: true });
  return box;
}

/** Asks before what cannot be undone. @param {string} title @param {string} text @param {string} submit @param {() => unknown} work */
export const confirmed = (title, text, submit, work) => void dialog(title, h("p", text), { submit, danger: true, work });
