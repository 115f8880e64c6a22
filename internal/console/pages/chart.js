// A chart over time, which can be read by pointer, touch and keyboard. Only its lines are SVG, so its labels keep
// their size at any width.

import { h, patch, svg } from "./dom.js";
import { clock, count } from "./format.js";
import { timeTicks, valueAxis } from "./ticks.js";

/**
 * One reading, or the summary of several.
 * @typedef {object} Sample
 * @property {number} time
 * @property {number} value the reading, or the average
 * @property {{from: number, to: number, count: number, low: number, high: number, last?: number}} [summary]
 */
/** @typedef {{label: string, samples: Sample[]}} Series */
/**
 * @typedef {object} View
 * @property {number} from
 * @property {number} to
 * @property {number} gap the longest time between two samples that a line joins
 * @property {boolean} [zero] starts the axis at 0
 * @property {boolean} [steps] is for a state, which keeps its last value until the next
 * @property {string} [unit]
 */

const [width, height] = [1000, 100];
const leastDrag = 8;
const leastRange = 5000;

/** @param {number} n */
const number = (n) => n.toLocaleString("en", { maximumSignificantDigits: Number.isInteger(n) ? 21 : 7 });

/** @param {Sample} sample @param {View} view */
function describe({ value, summary }, { unit, steps }) {
  const measure = (/** @type {number} */ n) => number(n) + (unit ? ` ${unit}` : "");
  if (!summary) return measure(value);
  const typical = steps ? summary.last !== undefined && `last ${measure(summary.last)}` : `average ${measure(value)}`;
  const range = summary.low === summary.high ? [measure(summary.low)] : [`${number(summary.low)} to ${measure(summary.high)}`, typical];
  return [...range, `${count(summary.count)} readings`].filter(Boolean).join(", ");
}

/**
 * Draws a series. Nothing is drawn over a gap, and a state never takes an average.
 * @param {Sample[]} samples @param {View} view @param {(time: number) => string} x @param {(value: number) => string} y
 */
function paths(samples, view, x, y) {
  let [line, dots, band] = ["", "", ""];
  samples.forEach(({ time, value, summary }, i) => {
    const [before, after] = [samples[i - 1], samples[i + 1]];
    if (summary && summary.low < summary.high) {
      band += `M${x(summary.from)} ${y(summary.low)}V${y(summary.high)}H${x(summary.to)}V${y(summary.low)}Z`;
    }
    if (view.steps) {
      const held = summary ? summary.last : value;
      if (held === undefined) return;
      const joined = before && (!before.summary || before.summary.last !== undefined);
      const until = after ? (after.summary?.from ?? after.time) : Math.min(view.to, Date.now());
      line += `${joined ? `H${x(time)}V` : `M${x(time)} `}${y(held)}H${x(until)}`;
      return;
    }
    const joined = before && time - before.time <= view.gap;
    line += `${joined ? "L" : "M"}${x(time)} ${y(value)}`;
    if (!joined && !(after && after.time - time <= view.gap)) dots += `M${x(time)} ${y(value)}h0`;
  });
  return [svg("path.band", { d: band }), svg("path.trace", { d: line }), svg("path.dots", { d: dots })];
}

/**
 * Makes a chart. Its element keeps the cursor, so put it in the page once and call show at each change.
 * @param {(from: number, to: number) => unknown} [zoom] is asked for another range, if the chart can have one
 */
export function chart(zoom) {
  /** @type {Series[]} */
  let series = [];
  /** @type {View} */
  let view = { from: 0, to: 1, gap: 0 };
  /** The time at the cursor. @type {number|undefined} */
  let cursor;
  /** The time at which a drag began. @type {number|undefined} */
  let dragStart;
  const [values, times, readout] = [h("div.values"), h("div.times"), h("figcaption")];
  const [drawing, marks] = [svg("g"), svg("g")];
  const plot = h("div.plot", { tabindex: 0, role: "slider", onkeydown: key, onpointerdown: point, onpointermove: point, onpointerup: release },
    svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" }, drawing, marks));
  plot.onpointercancel = () => move((dragStart = undefined));
  // A finger leaves as it lifts, and what it has chosen must stay to be read.
  plot.onpointerleave = (/** @type {PointerEvent} */ e) => e.pointerType === "mouse" && move(undefined);
  plot.onblur = () => move(undefined);

  const x = (/** @type {number} */ time) => (width * Math.min(1, Math.max(0, (time - view.from) / (view.to - view.from)))).toFixed(1);
  let y = (/** @type {number} */ value) => String(value);

  /** @param {Sample[]} samples @param {number} time @returns {number} the index of the sample to read at that time */
  function nearest(samples, time) {
    const distance = (/** @type {number} */ i) => Math.abs(samples[i].time - time);
    return samples.reduce((best, _, i) => (distance(i) < distance(best) ? i : best), 0);
  }

  /** @param {number|undefined} time */
  function move(time) {
    cursor = time;
    const found = time === undefined ? [] : series.filter((s) => s.samples.length > 0).map((s) => ({ s, at: s.samples[nearest(s.samples, time)] }));
    const first = found[0]?.at;
    const when = first && (first.summary ? `${clock(first.summary.from)} to ${clock(first.summary.to)}` : clock(first.time));
    const label = (/** @type {Series} */ s) => series.length > 1 && h(`span.legend.series${series.indexOf(s)}`, `${s.label} `);
    const summed = series.some((s) => s.samples.some(({ summary }) => summary && summary.low < summary.high));
    patch(readout, first ? [h("span", when), found.map(({ s, at }) => h("strong", label(s), describe(at, view)))] :
      [series.map(label), summed && h("span", `The band spans the minimum and the maximum${view.steps ? "" : ", and the line is the average"}.`)]);
    plot.ariaValueNow = first ? String(Math.round(Number(x(first.time)) / 10)) : "100";
    plot.ariaValueText = first ? `${when}: ${found.map(({ s, at }) => `${s.label} ${describe(at, view)}`).join("; ")}` : "Use the arrow keys";
    patch(marks, first && svg("path.cursor", { d: `M${x(first.time)} 0V${height}` }),
      time !== undefined && dragStart !== undefined && svg("path.chosen", { d: `M${x(dragStart)} 0V${height}H${x(time)}V0Z` }));
  }

  /** @param {PointerEvent} e */
  function point(e) {
    const box = plot.getBoundingClientRect();
    const time = view.from + (view.to - view.from) * Math.min(1, Math.max(0, (e.clientX - box.x) / box.width));
    if (zoom && e.type === "pointerdown" && e.pointerType === "mouse" && e.button === 0) {
      dragStart = time;
      plot.setPointerCapture(e.pointerId);
    }
    move(time);
  }

  function release() {
    if (dragStart === undefined || cursor === undefined) return;
    const [from, to] = [Math.min(dragStart, cursor), Math.max(dragStart, cursor)];
    dragStart = undefined;
    move(cursor);
    if (((to - from) / (view.to - view.from)) * plot.clientWidth >= leastDrag) zoom?.(from, Math.max(to, from + leastRange));
  }

  /** Multiplies the length of the range, around the cursor or else the last sample. @param {number} factor */
  function scale(factor) {
    const middle = Math.max(view.from, cursor ?? series[0]?.samples.at(-1)?.time ?? view.to);
    const length = Math.max(leastRange, factor * (view.to - view.from));
    const to = Math.min(Date.now(), middle + length / 2);
    return zoom?.(Math.max(0, to - length), to);
  }

  /** @param {KeyboardEvent} e */
  function key(e) {
    const samples = series[0]?.samples ?? [];
    const at = cursor === undefined ? samples.length : nearest(samples, cursor);
    /** @type {Record<string, number|undefined>} */
    const targets = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: samples.length - 1 };
    const target = targets[e.key];
    if (e.ctrlKey || e.metaKey || e.altKey) return;
    if (target !== undefined) move(samples[Math.min(samples.length - 1, Math.max(0, target))]?.time);
    else if (e.key === "+" || e.key === "=") scale(1 / 3);
    else if (e.key === "-") scale(3);
    else return;
    e.preventDefault();
  }

  /** @param {Series[]} nextSeries at most two @param {View} nextView */
  function show(nextSeries, nextView) {
    [series, view] = [nextSeries, nextView];
    const extremes = series.flatMap((s) => s.samples.flatMap(({ value, summary }) => (summary ? [summary.low, summary.high] : [value])));
    const { low, high, labels } = valueAxis(view.zero ? [0, ...extremes] : extremes);
    y = (value) => (height - (height * (value - low)) / (high - low)).toFixed(1);
    const ticks = timeTicks(view.from, view.to, Math.max(3, Math.floor(plot.clientWidth / 90)));
    const grid = `M0 0H${width}M0 ${height / 2}H${width}M0 ${height}H${width}${ticks.map(({ time }) => `M${x(time)} 0V${height}`).join("")}`;
    plot.ariaLabel = `Chart of ${series.map((s) => s.label).join(" and ")}`;
    patch(values, labels.map((label) => h("span", label)));
    patch(drawing, svg("path.grid", { d: grid }), series.map((s, i) => svg(`g.series${i}`, paths(s.samples, view, x, y))));
    patch(times, svg("svg", ticks.map(({ time, label }) => svg("text", { x: `${Number(x(time)) / 10}%`, y: 12 }, label))));
    move(cursor);
  }

  return { element: /** @type {HTMLElement} */ (h("figure.chart", values, plot, times, readout)), show, scale };
}
