// Forms that are made from the config's schema. Each single value is text, as in the YAML.

import { fill, h } from "./dom.js";
import { button, input, select } from "./parts.js";
import { formsOf, isFree, keysOf, wordsOf } from "./schema.js";

/** @typedef {import("./schema.js").Schema} Schema */
/** @typedef {any} Setting text, null, or a list or mapping of settings; undefined if it is not set */
/** @typedef {(value: Setting) => void} Changed */

/** @param {Setting} v */
export const isMapping = (v) => v?.constructor === Object;

/** Drops what is not set. @param {Setting} v @returns {Setting} */
export function cleaned(v) {
  if (Array.isArray(v)) return v.filter((item) => item !== undefined).map(cleaned);
  return isMapping(v) ? Object.fromEntries(Object.entries(v).filter(([, item]) => item !== undefined).map(([key, item]) => [key, cleaned(item)])) : v;
}

/** @param {string} label @param {() => unknown} work */
const remover = (label, work) => Object.assign(button("×", work, "small.plain"), { ariaLabel: `Remove ${label}` });

/**
 * Makes the controls for one setting.
 * @param {string} name @param {Schema} schema @param {Setting} value @param {Changed} changed
 * @returns {HTMLElement}
 */
export function setting(name, schema, value, changed) {
  const box = h("div.setting");
  const forms = formsOf(schema);
  const list = forms.find((f) => f.items)?.items ?? (isFree(schema) ? {} : undefined);
  const named = forms.find((f) => f.patternProperties)?.patternProperties?.[""] ?? (isFree(schema) ? {} : undefined);
  const keyed = forms.find((f) => f.type?.includes("object") && !f.patternProperties);
  const single = forms.some((f) => !f.type?.includes("object") && !f.items);
  /** @type {Changed} */
  const set = (next) => changed((value = next));
  /** @type {Changed} */
  const reshape = (next) => {
    set(next);
    draw();
    [...box.querySelectorAll("input, select")].at(-1)?.focus();
  };

  function draw() {
    if (Array.isArray(value)) return fill(box, items(name, list ?? {}, value, set, reshape));
    if (keyed && (isMapping(value) || !single)) return fill(box, keys(keyed, isMapping(value) ? value : {}, set));
    if (isMapping(value) || !single) return fill(box, entries(name, named ?? {}, isMapping(value) ? value : {}, set, reshape));
    const options = keyed && Object.keys(keysOf(keysOf(keyed)[value] ?? {})).length > 0;
    const toFields = named && value === undefined && button("As fields", () => reshape({}), "small");
    /** @type {Changed} */
    const typed = (next) => {
      if (toFields) toFields.hidden = next !== undefined;
      set(next);
    };
    fill(box, h("div.row", scalar(name, schema, value, keyed ? reshape : typed),
      options && button("Options", () => reshape({ [value]: {} }), "small"),
      list?.type !== undefined || list?.anyOf ? button("More", () => reshape([value, undefined]), "small") : false,
      toFields));
  }
  draw();
  return box;
}

/** @param {string} name @param {Schema} schema @param {Setting} value @param {Changed} changed */
function scalar(name, schema, value, changed) {
  const words = wordsOf(schema);
  const usual = schema.default === undefined ? "" : String(schema.default);
  const take = (/** @type {{target: HTMLInputElement}} */ e) => changed(e.target.value || undefined);
  const attributes = { name, "aria-label": name };
  if (words.length > 0) return select({ ...attributes, onchange: take }, [["", usual && `${usual} (default)`], ...new Set([...words, value ?? words[0]])], value);
  const control = input({ ...attributes, class: "mono", placeholder: usual, oninput: take }, value?.includes("\n") ? "textarea" : "input");
  return Object.assign(control, { value: value ?? "" });
}

/** @param {string} name @param {Schema} schema @param {Setting[]} list @param {Changed} set @param {Changed} reshape */
function items(name, schema, list, set, reshape) {
  return [
    list.map((item, i) => h("div.row",
      setting(name, schema, item, (next) => set(Object.assign(list, { [i]: next }))),
      remover(`this ${name}`, () => reshape(list.length > 1 ? list.toSpliced(i, 1) : undefined)))),
    h("div", button("Add an item", () => reshape([...list, undefined]), "small")),
  ];
}

/** Edits a mapping whose keys the user names. @param {string} name @param {Schema} schema @param {Setting} mapping @param {Changed} set @param {Changed} reshape */
function entries(name, schema, mapping, set, reshape) {
  const rows = Object.entries(mapping);
  const whole = () => Object.fromEntries(rows);
  /** @param {[string, Setting]} row @param {0|1} part @returns {Changed} */
  const setter = (row, part) => (next) => {
    row[part] = next;
    set(whole());
  };
  return [
    rows.map((row, i) => h("div.row",
      input({ class: "mono name", value: row[0], "aria-label": `A name in ${name}`, oninput: (/** @type {any} */ e) => setter(row, 0)(e.target.value) }),
      setting(row[0], schema, row[1], setter(row, 1)),
      remover(row[0], () => reshape(rows.length > 1 ? Object.fromEntries(rows.toSpliced(i, 1)) : undefined)))),
    h("div", button("Add a field", () => reshape({ ...whole(), [`field${rows.length + 1}`]: undefined }), "small")),
  ];
}

/**
 * Edits a mapping with known keys. It shows those that are needed or set, and offers the others.
 * @param {Schema} schema @param {Setting} mapping is changed in place @param {Changed} changed
 * @param {string[]} [without] keys that are edited elsewhere
 * @returns {HTMLElement}
 */
export function keys(schema, mapping, changed, without = []) {
  const [box, all] = [h("div.keys"), keysOf(schema)];
  const shown = new Set([...(schema.required ?? []), ...Object.keys(mapping)].filter((key) => !without.includes(key)));
  /** @param {string} key @returns {Changed} */
  const setter = (key) => (next) => changed(Object.assign(mapping, { [key]: next }));
  const row = (/** @type {string} */ key) => h("div.field",
    h("span.handed", key, !schema.required?.includes(key) && remover(key, () => {
      delete mapping[key];
      shown.delete(key);
      changed(mapping);
      draw();
    })),
    setting(key, all[key] ?? {}, mapping[key], setter(key)), h("small", all[key]?.description));
  function draw() {
    const more = Object.keys(all).filter((key) => !shown.has(key) && !without.includes(key));
    fill(box, [...shown].map(row), more.length > 0 && adder("Add a setting…", more, all, (key) => {
      shown.add(key);
      draw();
      box.querySelectorAll(":scope > .field")[shown.size - 1].querySelector("input, select")?.focus();
    }));
  }
  draw();
  return box;
}

/** A menu of keys with what each is for. @param {string} label @param {string[]} names @param {Record<string, Schema>} schemas @param {(name: string) => void} add */
export function adder(label, names, schemas, add, name = "add") {
  const choices = names.map((key) => [key, `${key}: ${schemas[key].description ?? ""}`.slice(0, 110)]);
  return select({ name, class: "adder", "aria-label": label, onchange: (/** @type {any} */ e) => add(e.target.value) }, [["", label], ...choices]);
}
