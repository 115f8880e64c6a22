// The messages on which the trigger's form is tried: their fields, and what the trigger makes of each.

import { base, get, url } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { json, payload, shorten } from "./format.js";
import { button, card, dialog, empty, explained, field, input, notice } from "./parts.js";
import { steps, verdict } from "./steps.js";

/** @typedef {import("./format.js").Message} Message */
/** @typedef {import("./steps.js").Evaluation} Evaluation */
/** @typedef {{name: string, expression: string, value: unknown}} Field */

const mostMessages = 5;
const mostFields = 60;

/** Lists the single values and lists within a value. @param {any} value @returns {Field[]} */
function fieldsOf(value, expression = "value", name = "value") {
  if (value?.constructor !== Object) return [{ name, expression, value }];
  return Object.entries(value).flatMap(([key, inner]) =>
    fieldsOf(inner, /^[a-z_]\w*$/i.test(key) ? `${expression}.${key}` : `${expression}[${json(key).replaceAll("${", "$$$${")}]`, key));
}

/** The variables with a single value that a kind of stage adds. @type {Record<string, string[]>} */
const added = { each: ["index"], buffer: ["key", "count", "opened", "closed", "reason"], watch: ["key", "previous", "since", "held", "repeats", "reason"] };

/** Lists what an expression can read after some stages, with the values that the trials gave. @param {string[]} kinds @param {Evaluation[]} outcomes @returns {Field[]} */
function fieldsAfter(kinds, outcomes) {
  /** The stage that gave each variable, as a trace names it. @type {Record<string, string>} */
  const from = { value: "decode" };
  kinds.forEach((kind, i) => {
    const nth = kinds.slice(0, i + 1).filter((k) => k === kind).length;
    const stage = nth > 1 ? `${kind} ${nth}` : kind;
    if (kind in added) from[kind === "each" ? "parent" : "message"] = from.value;
    if (kind in added || kind === "map") from.value = stage;
    if (kind === "state") from.state = stage;
  });
  const lines = outcomes.flatMap((e) => e.steps ?? []).filter((s) => !s.step && "value" in s);
  const found = Object.entries(from).flatMap(([name, stage]) => lines.filter((s) => s.stage === stage).flatMap((s) => fieldsOf(s.value, name, name)));
  const single = new Set([...kinds.flatMap((kind) => added[kind] ?? []), "topic", "time"]);
  return [
    ...[...Map.groupBy(found, (f) => f.expression).values()].map(([f]) => f).slice(0, mostFields),
    ...[...single].map((name) => ({ name, expression: name, value: name === "topic" ? outcomes[0]?.topic : undefined })),
  ];
}

/** Leaves out what the history adds to a message. @param {Message} m @returns {Message} */
export const bare = ({ topic, payload, base64, qos, retained, props, content_type, response_topic, ...more }) =>
  ({ topic, payload, base64, qos, retained, props, content_type, response_topic, ...("correlation_data" in more && { correlation_data: more.correlation_data }) });

/**
 * @param {Message|undefined} first
 * @param {{expressions: () => unknown[], before: () => string[], toggle: (name: string, expression: string) => void}} kept
 * @param {() => void} changed @param {AbortSignal} signal
 */
export function samples(first, kept, changed, signal) {
  /** @type {Message[]} */
  let messages = first && !first.size ? [first] : [];
  const [fields, results] = [h("div.body.stack"), h("div")];
  const fieldCard = card(["Fields", h("small", "click those to keep; with none, the whole value goes on")], fields);
  /** @type {EventSource|undefined} */
  let stream;
  let [followed, offeredAfter] = ["", ""];
  signal.addEventListener("abort", () => stream?.close());

  /** @param {Message} m */
  function add(m) {
    if (m.size || messages.length >= mostMessages || messages.some((have) => have.topic === m.topic && have.payload === m.payload)) return;
    messages = [...messages, bare(m)];
    if (messages.length === mostMessages) stream?.close();
    changed();
  }

  /** @param {string[]} kinds those of the stages before the map @param {Evaluation[]} outcomes */
  function offer(kinds, outcomes) {
    const [all, chosen] = [fieldsAfter(kinds, outcomes), kept.expressions()];
    const reshaping = kinds.findLast((kind) => kind in added);
    const values = all.map((f) => f.expression).filter((e) => e.startsWith("value"));
    // A field that was clicked before such a stage was added stays in the map.
    const gone = chosen.map(String).filter((e) => /^value(\.\w+)+$/.test(e) && !values.some((have) => have.startsWith(e)));
    offeredAfter = String(kinds);
    patch(fields,
      reshaping && values.length > 0 && gone.length > 0 && notice("warn", `After ${reshaping} these messages have no ${gone.join(" or ")}, so the map gives null.`),
      h("div.chips.fields", all.map((f) => Object.assign(
        button([h("strong", f.expression), f.value !== undefined && h("code.muted", shorten(json(f.value), 24))], () => kept.toggle(f.name, f.expression), "small"),
        { ariaPressed: String(chosen.includes(f.expression)) }))));
  }
  const type = () => void dialog("Type a message", [
    field("Topic", input({ name: "topic", class: "mono", value: messages[0]?.topic, placeholder: "one that the trigger listens to" })),
    field("Payload", input({ name: "payload", rows: 5 }, "textarea")),
  ], { submit: "Try it", work(m) {
    messages = [{ topic: m.topic.trim(), payload: m.payload }, ...messages].slice(0, mostMessages);
    changed();
  } });

  return {
    element: [fieldCard, card(["Results", h("small", "each message is tried alone")], results, button("Type a message", type, "small"))],
    list: () => messages,
    /** Takes messages from a trigger's history, and those that arrive. @param {string} trigger @param {string|undefined} connection @param {unknown} topics */
    follow(trigger, connection, topics) {
      const [filter, wanted] = [[topics].flat()[0], json([connection, topics])];
      if (wanted === followed || signal.aborted) return;
      if (followed) messages = messages.slice(0, 1);
      else if (trigger) explained(async () => (await get(url`/history?trigger=${trigger}&newest=true&limit=20`)).items.forEach(add));
      followed = wanted;
      stream?.close();
      if (!connection || typeof filter !== "string" || filter.startsWith("$share/") || !/^((\+|[^+#/]*)\/)*(#|\+|[^+#/]*)$/.test(filter)) return;
      stream = new EventSource(base + url`/connections/${connection}/messages?sample=true&filter=${filter}`);
      stream.onmessage = (e) => add(JSON.parse(e.data));
    },
    /** @param {Message[]} tried @param {Evaluation[]} [outcomes] there are none while the form has a mistake */
    show(tried, outcomes) {
      if (outcomes || String(kept.before()) !== offeredAfter) offer(kept.before(), outcomes ?? []);
      fieldCard.hidden = !fields.firstChild;
      if (messages.length === 0) return fill(results, empty("Waiting for a message", "Those that arrive on the topic show here. You can also type one."));
      if (!outcomes) return fill(results, empty("There is no result yet", "Mend what is said above."));
      patch(results, outcomes.map((e, i) => h("details.sample", { open: i === 0 },
        h("summary", h("code.line", `${e.topic} ${payload(tried[i])}`), verdict(e)),
        steps(e.steps ?? []), e.notes?.map((note) => h("p.foot", note)))));
    },
  };
}
