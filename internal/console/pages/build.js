// Making or changing a trigger by forms, with the result for real messages at each change.

import { Refusal, url } from "./api.js";
import { fill, h } from "./dom.js";
import { draftOf, read, sender } from "./drafts.js";
import { editingIsOff, editWith } from "./edit.js";
import { sentence } from "./format.js";
import { status } from "./live.js";
import { button, card, field, heading, input, notice, select } from "./parts.js";
import { reviewAndSave } from "./review.js";
import { samples } from "./samples.js";
import { adder, cleaned, isMapping, keys, setting } from "./schema-form.js";
import { at, isFree, keysOf, vocabulary } from "./schema.js";

/** @typedef {import("./format.js").Message} Message */
/** @typedef {import("./schema-form.js").Setting} Setting */
/** @typedef {import("./schema.js").Vocabulary} Vocabulary */
/** @typedef {{kind: string, value: Setting}} Stage */

const longestName = 48;
const embeddedBroker = 'broker:\n  listen: ["mqtt://127.0.0.1:1883"]\n';

/** The message that the explorer has handed over. @type {Message|undefined} */
let handed;

/** @param {string} connection @param {Message} message */
export function makeTrigger(connection, message) {
  handed = message;
  location.hash = url`#/edit/trigger?connection=${connection}&topic=${message.topic}`;
}

/** @param {Message} [m] */
function likelyFormat(m) {
  if (m?.base64) return "bytes";
  if (!m || /^\s*[{[]/.test(m.payload)) return "json";
  return m.payload.trim() && Number.isFinite(Number(m.payload)) ? "number" : "string";
}

/** Makes a name of any text. Of a long one it keeps the last words, which tell topics apart. @param {string} wish @param {object} taken */
function freeName(wish, taken) {
  const words = wish.replace(/\W+/g, "_").replace(/_+$/, "");
  const end = words.length > longestName ? words.slice(-longestName - 1).replace(/^[^_]*_/, "") : words;
  const name = end.replace(/^[^a-z]+/i, "") || "new_trigger";
  let free = name;
  for (let n = 2; Object.hasOwn(taken, free); n++) free = `${name}_${n}`;
  return free;
}

/** Lists a trigger's stages, whichever way they are written. @param {Setting} trigger @param {string[]} kinds @returns {Stage[]} */
function stagesOf(trigger, kinds) {
  const written = [trigger.stages ?? kinds.filter((kind) => kind in trigger).map((kind) => ({ [kind]: trigger[kind] }))].flat();
  return written.flatMap((item) => Object.entries(item).map(([kind, value]) => ({ kind, value })));
}

/** Writes the stages as keys if those would run in this order, and else as a list. @param {Setting} trigger @param {Stage[]} stages @param {string[]} kinds */
function withStages(trigger, stages, kinds) {
  const set = stages.filter((s) => s.value !== undefined);
  const asKeys = !trigger.stages && set.every((s, i) => i === 0 || kinds.indexOf(set[i - 1].kind) < kinds.indexOf(s.kind));
  const written = asKeys ? Object.fromEntries(set.map((s) => [s.kind, s.value])) : { stages: set.map((s) => ({ [s.kind]: s.value })) };
  const { service, ...rest } = { ...trigger, ...Object.fromEntries(kinds.filter((kind) => kind in trigger).map((kind) => [kind, undefined])), ...written };
  return cleaned({ ...rest, service });
}

/** @param {Stage[]} stages is changed in place @param {Vocabulary} known @param {() => void} changed */
function stageForms(stages, known, changed) {
  const [element, schemas] = [h("div.body.stack"), keysOf(at(known.schema, "triggers", "any") ?? {})];
  /** Puts a stage where it would run as a key. @param {string} kind @param {Setting} value */
  const add = (kind, value) => {
    const stage = { kind, value };
    stages.splice(stages.findLastIndex((s) => known.stages.indexOf(s.kind) <= known.stages.indexOf(kind)) + 1, 0, stage);
    return stage;
  };
  /** @param {string} label @param {string} text @param {() => unknown} work */
  const tool = (label, text, work) => Object.assign(button(text, () => {
    work();
    draw();
    changed();
  }, "small.plain"), { ariaLabel: label });
  function draw() {
    fill(element, stages.map((s, i) => h("fieldset.stage-form", { "aria-label": s.kind },
      h("div.handed", h("strong", s.kind), h("div",
        i > 0 && tool(`Move ${s.kind} up`, "↑", () => stages.splice(i - 1, 2, s, stages[i - 1])), tool(`Remove ${s.kind}`, "×", () => stages.splice(i, 1)))),
      h("small", schemas[s.kind].description),
      setting(s.kind, schemas[s.kind], s.value, (next) => {
        s.value = next;
        changed();
      }))),
    adder("Add a stage…", known.stages, schemas, (kind) => {
      const stage = add(kind, isFree(schemas[kind]) ? undefined : {});
      draw();
      element.children[stages.indexOf(stage)].querySelector("input, select")?.focus();
      changed();
    }, "stage"));
  }
  const fields = () => stages.findLast((s) => s.kind === "map" && (isMapping(s.value) || s.value === undefined));
  draw();
  return {
    element,
    /** @returns {unknown[]} */
    expressions: () => Object.values(fields()?.value ?? {}),
    /** The kinds of the stages that run before the map of the fields. */
    before() {
      const map = fields();
      return stages.slice(0, map && stages.indexOf(map)).filter((s) => s.value !== undefined).map((s) => s.kind);
    },
    /** Adds a field to the result, or takes it out. @param {string} name @param {string} expression */
    toggle(name, expression) {
      const stage = fields() ?? add("map", {});
      const before = Object.entries(stage.value ?? {});
      const after = before.filter(([, v]) => v !== expression);
      if (after.length === before.length) after.push([freeName(name, stage.value ?? {}), expression]);
      stage.value = Object.fromEntries(after);
      if (after.length === 0) stages.splice(stages.indexOf(stage), 1);
      draw();
      changed();
    },
  };
}

/**
 * @param {Setting} trigger @param {HTMLInputElement} triggerName a new service is named after it, until it is given a name
 * @param {object} existing @param {Vocabulary} known @param {() => void} changed
 */
function serviceForm(trigger, triggerName, existing, known, changed) {
  const schema = at(known.schema, "services", "any") ?? {};
  const details = h("div.stack");
  /** The service to make, if any. @type {{name: string, settings: Setting}|undefined} */
  let made;
  const chosen = new Set([trigger.service ?? []].flat());
  const update = () => {
    const names = [...chosen, ...(made ? [made.name] : [])];
    trigger.service = names.length > 1 ? names : names[0];
    changed();
  };
  const suggestion = () => freeName(`${triggerName.value}_out`, existing);
  const rename = () => {
    if (made) made.name = name.value.trim();
    update();
  };
  const name = input({ name: "service", value: suggestion(), oninput: rename });
  let suggested = name.value;
  triggerName.addEventListener("input", () => {
    if (name.value !== suggested) return;
    name.value = suggested = suggestion();
    rename();
  });
  const pick = (/** @type {string} */ kind) => {
    const next = kind ? { name: name.value.trim(), settings: { [kind]: {} } } : undefined;
    made = next;
    fill(details, next && [
      field("Its name", name),
      setting(kind, keysOf(schema)[kind], next.settings[kind], (value) => Object.assign(next.settings, { [kind]: value }) && update()),
      h("details", h("summary.muted", "Settings that all services have"), keys(schema, next.settings, update, known.services)),
    ]);
    update();
  };
  const box = (/** @type {string} */ service) => h("label.check.wrap", h("input", { type: "checkbox", checked: chosen.has(service), onchange() {
    if (!chosen.delete(service)) chosen.add(service);
    update();
  } }), service);
  const first = trigger.service || trigger.send || trigger.stages ? "" : "log";
  const kinds = known.services.map((kind) => [kind, `${kind}: ${keysOf(schema)[kind].description}`]);
  if (first) pick(first);
  return {
    element: h("div.body.stack", h("div.choices", [...new Set([...chosen, ...Object.keys(existing)])].map(box)),
      field("A new service", select({ name: "kind", onchange: (/** @type {any} */ e) => pick(e.target.value) }, [["", "none"], ...kinds], first)), details),
    made: () => (made ? { [made.name]: cleaned(made.settings) } : {}),
  };
}

/** @param {import("./app.js").Visit} visit */
export async function buildPage({ main, signal, session, query, unsaved }) {
  const [message, editing] = [handed, query.get("name") ?? ""];
  handed = undefined;
  const title = editing ? `Change ${editing}` : "Make a trigger";
  if (!session.edit) return fill(main, heading(title), editingIsOff());
  const [known, running, first] = await Promise.all([vocabulary(), status(), read("", editing)]);
  const { file } = first;
  const connections = Object.keys(running.connections);
  const needsBroker = !editing && connections.length === 0;
  const schema = at(known.schema, "triggers", "any") ?? {};
  /** @type {Setting} */
  const trigger = editing ? (await sender(file, draftOf(first))("POST", "/config/compose", { name: editing })).trigger : {
    ...(connections.length > 1 && { connection: query.get("connection") ?? connections[0] }),
    topic: query.get("topic") ?? undefined, decode: likelyFormat(message),
  };
  if (!isMapping(trigger)) throw new Refusal(404, `${file} has no trigger named ${editing}`);
  const stages = stagesOf(trigger, known.stages);
  const name = input({ name: "name", value: editing || freeName(query.get("topic") ?? "", running.triggers), oninput: changed });
  const withTest = h("input", { type: "checkbox", checked: !editing });
  const problems = h("div.stack", { "aria-live": "polite" });
  let [timer, turn] = [0, 0];
  signal.addEventListener("abort", () => clearTimeout(timer));

  function previewSoon() {
    clearTimeout(timer);
    timer = setTimeout(preview, 300);
  }

  function changed() {
    unsaved(true);
    previewSoon();
  }

  /** Has Sluice write the forms into the file's text, and try the messages. @param {boolean} test */
  async function compose(test) {
    const [draft, made] = [draftOf(await read(file)), services.made()];
    const twice = Object.keys(made).find((service) => Object.hasOwn(running.services, service));
    if (twice || "" in made) throw new Refusal(422, twice ? `there is a service named ${twice} already; tick it, or choose another name` : "the new service needs a name");
    const written = { name: name.value.trim(), trigger: withStages(trigger, stages, known.stages), services: made, messages: messages.list(), test };
    if (!written.name) throw new Refusal(422, "the trigger needs a name");
    const text = needsBroker && trigger.topic && !/^(broker|connections):/m.test(draft.text) ? `${draft.text.trimEnd()}\n\n${embeddedBroker}`.trimStart() : draft.text;
    const composed = await sender(file, { ...draft, text })("POST", "/config/compose", written);
    if (!editing && composed.trigger) throw new Refusal(422, `there is a trigger named ${written.name} already; choose another name`);
    return { ...composed, tried: written.messages, draft: { ...draft, text: composed.text } };
  }

  async function preview() {
    const mine = ++turn;
    messages.follow(editing, trigger.connection ?? connections[0], trigger.topic);
    try {
      const composed = await compose(false);
      if (mine !== turn) return;
      fill(problems, composed.problems.slice(0, 10).map((/** @type {import("./review.js").Problem} */ p) => notice(p.warning ? "warn" : "bad",
        p.pos.file === file && [h("code", composed.text.split("\n")[p.pos.line - 1]?.trim()), "\n"], sentence(p.message))));
      messages.show(composed.tried, composed.results);
    } catch (e) {
      if (!(e instanceof Refusal)) throw e;
      if (mine !== turn) return;
      fill(problems, notice("bad", sentence(e.message)));
      messages.show([]);
    }
  }

  const forms = stageForms(stages, known, changed);
  const services = serviceForm(trigger, name, running.services, known, changed);
  const messages = samples(message, forms, previewSoon, signal);
  const toEditor = () => button("Open in the editor", async () => {
    const { text } = await compose(withTest.checked);
    unsaved(false);
    editWith(file, text);
  });
  const showTrigger = () => {
    unsaved(false);
    location.hash = `#/overview/${name.value.trim()}`;
  };
  const save = async () => reviewAndSave(file, (await compose(withTest.checked)).draft, showTrigger, toEditor());
  fill(main,
    heading(title, h("label.check", withTest, "Write a test"), toEditor(), button("Review and save", save, "primary")),
    needsBroker && notice("idle", "The config has no connection yet, so the embedded broker is added too if you give a topic."),
    h("div.split.even",
      h("div.stack",
        card("Input", h("div.body.stack", !editing && field("Name", name), keys(schema, trigger, changed, [...known.stages, "stages", "service"]))),
        card("Stages", forms.element), card("Services", services.element)),
      h("div.stack.preview", problems, messages.element)));
  clearTimeout(timer);
  unsaved(false);
  await preview();
}
