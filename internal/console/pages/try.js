// Try it: one message through a trigger's stages, with no service called.

import { call, get, Refusal, url } from "./api.js";
import { notes } from "./differences.js";
import { fill, h } from "./dom.js";
import { clock, json, payload, sentence, shorten } from "./format.js";
import { status } from "./live.js";
import { button, card, copy, dialog, empty, field, form, heading, input, select, yaml } from "./parts.js";
import { bare } from "./samples.js";
import { steps, verdict } from "./steps.js";

/** @typedef {import("./format.js").Message} Message */

/** The message that another page has handed over. @type {{message: Message, id?: string}|undefined} */
let handed;

/** @param {string} trigger @param {Message} message @param {string} [id] that of the message in the trigger's history */
export function tryWith(trigger, message, id) {
  // A dead letter may name a call instead, whose id has no colon.
  handed = { message, id: id?.includes(":") ? id : undefined };
  location.hash = `#/try/${trigger}`;
}

/** @param {import("./app.js").Visit} visit */
export async function tryPage({ main, name }) {
  const { triggers } = await status();
  const names = Object.keys(triggers).filter((n) => triggers[n].mode !== "orphaned");
  if (names.length === 0) return fill(main, heading("Try it"), h("section.card", empty("There is no trigger to try", "Add one to the config first.")));
  if (!names.includes(name)) name = names[0];

  /** @type {Map<string, string>} */
  const pins = new Map();
  /** The message that was picked, for its properties. @type {Partial<Message>} */
  let picked = {};
  /** The recorded message whose state, points and time the trial has. @type {string|undefined} */
  let id;
  const topic = input({ name: "topic", class: "mono", placeholder: "one that the trigger listens to" });
  const text = input({ name: "payload", rows: 7, placeholder: '{"temp": 21.5}', onkeydown: (e) => e.key === "Enter" && (e.ctrlKey || e.metaKey) && run() }, "textarea");
  const [base64, retained] = [h("input", { type: "checkbox" }), h("input", { type: "checkbox" })];
  const [given, recent, result] = [h("div.chips"), h("div.stack"), h("div.stack")];
  const noResult = () => fill(result, h("section.card", empty("See what each stage makes of a message",
    "Type one, or pick a recorded one. No service is called, and the running trigger is not touched.")));

  const run = () => trial.requestSubmit();
  /** @param {Message} message @param {string} [recorded] */
  const take = (message, recorded) => {
    [picked, id] = [bare(message), recorded];
    [topic.value, text.value, base64.checked, retained.checked] = [message.topic, message.payload, !!message.base64, !!message.retained];
    run();
  };
  const alone = () => {
    id = undefined;
    run();
  };
  const unpin = (/** @type {string} */ step) => pins.delete(step) && run();
  /** @param {import("./steps.js").Step} s */
  const pin = (s) => void dialog(`Pin ${s.step}`,
    field("Value", input({ name: "value", class: "mono", value: json(s.value) }), "JSON, or else text. Later steps see this in place of the step's own result."),
    { submit: "Pin", work: ({ value }) => pins.set(s.step ?? "", value) && run() });

  async function evaluate() {
    fill(given, id && button([h("span.muted", `With the state, points and time that ${id} met`), "Try it alone"], alone, "small"),
      [...pins].map(([step, value]) => button([h("code", `${step} = ${value}`), "Unpin"], () => unpin(step), "small")));
    const message = { ...picked, topic: topic.value.trim(), payload: text.value, base64: base64.checked, retained: retained.checked };
    const tried = name;
    /** @type {import("./steps.js").Evaluation} */
    const e = await call("POST", url`/triggers/${name}/try`, { message, id, pins: [...pins].map((p) => p.join("=")) }).catch((failure) => {
      noResult();
      throw failure;
    });
    if (tried !== name) return;
    fill(result, notes(e.notes ?? []),
      card(["Stages", verdict(e)], [steps(e.steps ?? [], pin), !!e.more && h("p.foot", `${e.more} more steps are not shown.`)]),
      card(["As a test", h("small", "paste it under tests:")], h("div.body", yaml(e.test)), copy(e.test)));
  }

  async function listRecorded() {
    const listed = name;
    try {
      /** @type {{items: import("./history.js").Recorded[]}} */
      const { items } = await get(url`/history?trigger=${name}&newest=true&limit=6`);
      const picks = items.filter((r) => !r.size).map((r) =>
        button([h("code.under.wrap.muted", `${clock(r.time)} ${shorten(r.topic, 200)}`), h("code.line", payload(r))], () => take(r, r.id)));
      if (listed === name) fill(recent, picks.length > 0 && card("Latest messages", h("div.picks", picks), h("a", { href: url`#/history?trigger=${name}` }, "History")));
    } catch (e) {
      if (!(e instanceof Refusal)) throw e;
      fill(recent, h("small", sentence(e.message)));
    }
  }

  /** Keeps what is typed. @param {string} next */
  function changeTrigger(next) {
    [name, id] = [next, undefined];
    history.replaceState(null, "", `#/try/${name}`);
    pins.clear();
    fill(given);
    fill(recent);
    noResult();
    if (text.value) run();
    listRecorded();
  }

  const trial = form("card.stack", evaluate,
    field("Trigger", select({ name: "trigger", onchange: (e) => changeTrigger(e.target.value) }, names, name)),
    field("Topic", topic), field("Payload", text), given, h("output"),
    h("div.actions", h("label.check", base64, "In base64"), h("label.check", retained, "Retained"), h("button.primary", { title: "Ctrl+Enter" }, "Run")));
  noResult();
  fill(main, heading("Try it"), h("div.split.side.trial", trial, result, recent));
  if (handed) take(handed.message, handed.id);
  handed = undefined;
  await listRecorded();
}
