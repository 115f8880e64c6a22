// One module of a device: its value, its chart, its readings, and what its owner says it is.

import { base, call, get, url } from "./api.js";
import { chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { ago, clock, json, sentence, shorten } from "./format.js";
import { listing } from "./paging.js";
import { button, card, dialog, empty, field, input, notice, select, table } from "./parts.js";

/** @typedef {{name: string, value: unknown, error?: string, update_time?: string}} Module */
/** @typedef {{label?: string, unit?: string, kind?: "switch"|"setting"|"reading"}} Description */
/** @typedef {{module: string, value: unknown, basis: string}} Output */
/**
 * @typedef {{name: string, user: string, kind: string, online: boolean, seen?: string, error: string, modules: Module[],
 *   outputs?: Output[], descriptions?: Record<string, Description>}} Device
 */
/** @typedef {{from: number, to: number}} Range */
/** @typedef {{time: string, value: number}} Reading */
/** @typedef {{time: string, count: number, minimum: number, average: number, maximum: number, last?: Reading}} Bucket */
/** @typedef {{step_seconds: number, buckets: Bucket[], before?: Reading}} History */

export const bucketsShown = 200;
const readingsShown = 15;
// A line never joins readings that are further apart than this, unless they are in neighbouring buckets.
const longestJoin = 65 * 60 * 1000;

/** Writes a module's value as a board would. @param {{value: unknown}} m */
export function valueOf({ value }) {
  if (typeof value === "string") return value;
  if (value === null) return "no value";
  return value instanceof Object && "lat" in value && "lon" in value ? `${value.lat}; ${value.lon}` : json(value);
}

/** Gives what the owner has said of a module, with defaults for the rest. @param {Device} device @param {string} name */
export function described(device, name) {
  const { label = name, unit = "", kind = device.kind === "actuator" ? "switch" : "reading" } = device.descriptions?.[name] ?? {};
  /** @param {{value: unknown}} m @param {number} most */
  const measure = (m, most) => shorten(valueOf(m), most) + (unit && typeof m.value === "number" ? ` ${unit}` : "");
  return { label, unit, kind, measure };
}

/** Lets the owner say what a module is. @param {Device} device @param {string} [name] is asked for if it is not given */
export function describe(device, name) {
  const said = device.descriptions?.[name ?? ""] ?? {};
  const actuator = device.kind === "actuator";
  const kinds = actuator ?
    [["switch", "A switch: on or off"], ["setting", "A setting: a value that commands set"], ["reading", "A reading: it is only measured"]] :
    [["reading", "A reading: it is measured"], ["switch", "A state: it holds until the next reading"]];
  dialog(name ? `What is ${name}?` : "Add a module", [
    !name && field("Module", input({ name: "module", required: true, placeholder: "m2" }), "As the board names it."),
    field("Name", input({ name: "label", maxlength: 64, value: said.label, placeholder: actuator ? "Pump" : "Water temperature" })),
    field("Unit", input({ name: "unit", maxlength: 16, value: said.unit, placeholder: "°C" })),
    field("Kind", select({ name: "kind" }, kinds, said.kind)),
  ], { submit: "Save", work: ({ module, ...said }) => call("PUT", url`/devices/${device.name}/modules/${name ?? module.trim()}`, said) });
}

/** @param {History} history @param {boolean} holds whether a value lasts until the next @returns {import("./chart.js").Sample[]} */
function samplesOf({ step_seconds, buckets, before }, holds) {
  const step = 1000 * step_seconds;
  const samples = buckets.map(({ time, count, minimum: low, average, maximum: high, last }) => {
    if (count === 1 && last) return { time: Date.parse(last.time), value: last.value };
    const from = Date.parse(time);
    const summary = { from, to: from + step, count, low, high, last: last?.value ?? (low === high ? low : undefined) };
    return { time: last && holds ? Date.parse(last.time) : Math.min(from + step / 2, Date.now()), value: average, summary };
  });
  return holds && before ? [{ time: Date.parse(before.time), value: before.value }, ...samples] : samples;
}

/** Gives the longest time between samples that is not a gap: three times the usual one. @param {{time: number}[]} samples @param {number} step */
function gapOf(samples, step) {
  const intervals = samples.slice(1).map((s, i) => s.time - samples[i].time).sort((a, b) => a - b);
  return Math.max(2 * step, Math.min(longestJoin, 3 * (intervals[(intervals.length - 1) >> 1] ?? 0)));
}

/**
 * Makes the card of a module.
 * @param {string} deviceName @param {string} name @param {(from: number, to: number) => unknown} zoom
 */
export function moduleCard(deviceName, name, zoom) {
  const plot = chart(zoom);
  plot.element.hidden = true;
  const [title, value, remark, tools] = [h("span.title"), h("strong.reading"), h("div.stack"), h("div.actions")];
  /** @type {{history: History, range: Range}|undefined} */
  let loaded;
  /** @param {Range} range */
  const query = ({ from, to }) => url`module=${name}&from=${new Date(from).toISOString()}&to=${new Date(to).toISOString()}`;
  const path = url`/devices/${deviceName}`;

  /** @param {string} label @param {Range} range */
  async function showReadings(label, range) {
    const list = listing((after) => `${path}/readings?${query(range)}` + url`&limit=${readingsShown}&after=${after}`,
      (/** @type {{time: string, text: string}[]} */ readings) => readings.length === 0 ? empty("No single reading is kept of this time range") :
        table(["Time", "Value.fill.plain"], readings.map((r) => ({ key: "", cells: [clock(r.time), h("code.wrap", r.text)] }))));
    await list.load();
    dialog(`Readings of ${label}`, [h("p.muted", `${clock(range.from)} to ${clock(range.to)}, newest first.`), h("section.card", list.element)],
      { wide: true, more: h("a.button", { href: `${base}${path}/readings.csv?${query(range)}`, download: true }, "Download as CSV") });
  }

  return {
    element: card(title, [h("div.body.stack", remark, plot.element), h("div.foot.tools", tools)], value),
    /** @param {Range} range @returns {Promise<History>} */
    fetch: (range) => get(`${path}/history?points=${bucketsShown}&${query(range)}`),
    /** @param {History} history @param {Range} range */
    take(history, range) {
      loaded = { history, range };
    },
    /** @param {Device} device @param {Module} m */
    show(device, m) {
      const { label, unit, kind, measure } = described(device, name);
      patch(title, label, " ", h("small", label !== name && `${name}, `, ago(m.update_time)));
      patch(value, measure(m, 80));
      if (!loaded) return;
      const { history, range } = loaded;
      const samples = samplesOf(history, kind !== "reading");
      const numeric = typeof m.value === "number" || m.value === null;
      plot.element.hidden = samples.length === 0;
      patch(remark, m.error && notice("warn", sentence(m.error)),
        samples.length === 0 && h("p.muted", numeric ? "It has no number in this time range." : "Only numbers are charted."));
      plot.show([{ label, samples }], { ...range, unit, steps: kind !== "reading", gap: gapOf(samples, 1000 * history.step_seconds) });
      patch(tools, samples.length > 0 && button("Zoom in", () => plot.scale(1 / 3), "small.repeats"),
        (numeric || samples.length > 0) && button("Zoom out", () => plot.scale(3), "small.repeats"),
        button("Readings", () => showReadings(label, range), "small"), button("Describe", () => describe(device, name), "small"));
    },
  };
}
