// Points with their servers, topics, pipelines and tables: their values, quality and attributes.

import { call, get, parse, url } from "./api.js";
import { remember } from "./current.js";
import { fill, h, patch } from "./dom.js";
import { ago, byName, count, json, sentence, shorten } from "./format.js";
import { refresh, watch } from "./live.js";
import { pager } from "./paging.js";
import { badge, button, card, dialog, empty, facts, field, heading, input, notice, payloadView, search, table, yaml } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./live.js").Health} Health */

const rowsShown = 50;
const longestValue = 60;
const tones = /** @type {const} */ ({ good: "good", stale: "warn", bad: "bad" });

/** @param {import("./app.js").Visit} visit */
export function pointsPage({ main, signal, query }) {
  const lists = h("div.stack");
  let filter = query.get("text")?.toLowerCase() ?? "";
  /** @type {<T extends Health & {topic?: string}>(title: string, columns: string[], cells: (name: string, e: T) => Child[]) => (elements: Record<string, T>) => Child} */
  const list = (title, columns, cells) => {
    const paged = pager(rowsShown, () => again());
    return (elements) => {
      const [page, turner] = paged(byName(elements ?? {}).filter(([name, e]) => `${name} ${e.topic ?? ""}`.toLowerCase().includes(filter)), filter);
      const rows = page.map(([name, e]) => ({ key: name, cells: [h("strong", name), ...cells(name, e)] }));
      return rows.length > 0 && card(title, [table(["Name", ...columns], rows), turner]);
    };
  };
  const serverList = list("Servers", ["Kind", "State.fill.plain", "Points.number"], server);
  const pointList = list("Points", ["Value.plain", "Quality.fill.plain", "Updated.number", "Changed.number.optional", ".number"], point);
  const topicList = list("Topics", ["Topic.plain", "State.fill.plain", "Published.number", "Last.number", ".number"], topic);
  const pipelineList = list("Pipelines", ["State.fill.plain", "Runs.number", "Overruns.number"], pipeline);
  const tableList = list("Tables", ["State.plain", "Columns.fill.plain", "Rows.number", "Read.number"], lookupTable);
  const edgeList = list("Sparkplug edge nodes", ["State.fill.plain"], (_, e) => [health(e)]);
  const again = watch(signal, ({ servers, points, topics, pipelines, tables, sparkplug = {} }) => {
    const cards = [serverList(servers), pointList(points), topicList(topics), edgeList(sparkplug), pipelineList(pipelines), tableList(tables)];
    patch(lists, cards.some(Boolean) ? cards : h("section.card", filter ? empty("Nothing matches") : empty("There are no points or topics",
      "A point holds a value with its quality. A topic publishes points on a schedule, or when they change. Both go in the config:",
      yaml("points:\n  boiler_temp: {unit: °C, stale_after: 30s}\ntopics:\n  boiler:\n    topic: plant/boiler\n    payload: {temp: points.boiler_temp}\n    every: 1m"))));
  });
  const narrow = (/** @type {string} */ text) => {
    filter = text.toLowerCase();
    remember({ text });
    again();
  };
  fill(main, heading("Points and topics", search("Filter by name or topic", narrow, filter)), lists);
}

/** @param {Health} e */
const why = (e) => e.error && h("span.muted.remark", sentence(e.error));

/** @param {Health} e */
const health = (e) => [e.state ? badge("good", "working") : badge("bad", "failing"), why(e)];

/** @param {string} _ @param {import("./live.js").Server} s */
function server(_, s) {
  return [s.kind, s.points === 0 ? badge("idle", "unused") : health(s), count(s.points)];
}

/** @param {string} _ @param {import("./live.js").Table} t */
function lookupTable(_, t) {
  const columns = t.columns ?? [];
  const some = h("div.chips", columns.slice(0, 12).map((column) => h("code", column)), columns.length > 12 && `and ${columns.length - 12} more`);
  return [health(t), some, count(t.rows), t.read ? ago(t.read) : "not since the start"];
}

/** @param {string} name @param {import("./live.js").Point} p */
function point(name, p) {
  const text = json(p.value);
  const present = p.value === null ? "" : p.type === "string" ? String(p.value) : text;
  const set = () => void dialog(`Set ${name}`, [
    p.writable && notice("warn", "This writes to the equipment."),
    field(p.unit ? `Value, in ${p.unit}` : "Value", input({ name: "value", class: "mono", value: present }), p.type ? `Its type is ${p.type}.` : "JSON, or else text."),
  ], {
    submit: p.writable ? "Write" : "Set",
    work: ({ value }) => call("PUT", url`/points/${name}`, { value: p.type === "string" ? value : typed(value) }).then(refresh),
  });
  const whole = () => void dialog(`The value of ${name}`, h("pre", { tabindex: 0 }, JSON.stringify(p.value, null, 2)), { wide: true });
  const labels = Object.entries(p.labels ?? {}).map(([key, label]) => h("span.tag", `${key}: ${label}`));
  return [
    p.value === null ? h("span.muted", "none") : [h("code", shorten(text, longestValue)), p.unit && h("span.muted", ` ${p.unit}`),
      text.length > longestValue && [" ", button("Show all", whole, "link")]],
    [badge(tones[p.quality], p.quality), why(p), labels.length > 0 && h("div.chips.labels", labels)],
    ago(p.update_time), ago(p.change_time), p.settable && button("Set", set, "small"),
  ];
}

/** Reads typed text as JSON if it is that, with every digit of a number. @param {string} text */
function typed(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

/** @param {string} _ @param {import("./live.js").Pipeline} p */
const pipeline = (_, p) => [health(p), count(p.runs), count(p.overruns)];

/** @param {string} name @param {import("./live.js").Topic} t */
function topic(name, t) {
  const details = async () => {
    const { last, ...attributes } = await get(url`/topics/${name}`);
    dialog(`Topic ${name}`, [
      h("h3", "Last published"), last ? payloadView(last) : h("p.muted", "Nothing has been published since Sluice started."),
      h("h3", "Attributes"), facts(Object.entries(attributes).map(([key, v]) => [key, v !== "" && h("code", String(v))])),
    ], { wide: true });
  };
  return [h("code", t.topic), health(t), count(t.published), ago(t.last_published), button("Details", details, "small")];
}
