// The round numbers and times that label a chart's axes.

import { brief } from "./format.js";

const [second, minute, hour, day] = [1000, 60000, 3600000, 86400000];
const steps = [
  ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * second, n * minute]), ...[1, 2, 3, 6, 12].map((n) => n * hour),
  ...[1, 2, 7, 14, 30, 90, 365, 3650].map((n) => n * day),
].sort((a, b) => a - b);

/** Widens the range of some values to round numbers, and labels its top, middle and bottom. @param {number[]} values */
export function valueAxis(values) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (high > low) {
    const step = 10 ** Math.floor(Math.log10(high - low));
    [low, high] = [Math.floor(low / step) * step, Math.ceil(high / step) * step];
  } else {
    const margin = Math.max(1, Math.abs(low) / 1e9);
    [low, high] = Number.isFinite(low) && low !== 0 ? [low - margin, low + margin] : [0, 1];
  }
  // Readings such as 1013.2 to 1013.8, or 0.004, need more digits than a count.
  const digits = Math.min(20, Math.max(0, 1 - Math.floor(Math.log10(high - low))));
  const label = (/** @type {number} */ v) => (low === 0 && high >= 1 ? brief(v) : v.toLocaleString("en", { maximumFractionDigits: digits }));
  return { low, high, labels: [high, (low + high) / 2, low].map(label) };
}

/**
 * Gives round local times within a range. A midnight is labelled with its date.
 * @param {number} from @param {number} to @param {number} most
 */
export function timeTicks(from, to, most) {
  const step = steps.find((s) => (to - from) / s <= most) ?? to - from;
  const offset = (/** @type {number} */ time) => new Date(time).getTimezoneOffset() * minute;
  const ticks = [];
  for (let local = Math.ceil((from - offset(from)) / step) * step; local + offset(local) <= to; local += step) {
    const date = new Date(local + offset(local + offset(local)));
    const label = local % day === 0 ?
      date.toLocaleDateString(undefined, { month: "short", ...(step < 90 * day ? { day: "numeric" } : { year: "numeric" }) }) :
      date.toLocaleTimeString(undefined, { hourCycle: "h23", timeStyle: step < minute ? "medium" : "short" });
    ticks.push({ time: date.getTime(), label });
  }
  return ticks;
}
