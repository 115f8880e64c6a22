// The status, asked for by one loop however many parts of a page show it, and the rates that follow from it.

import { get } from "./api.js";
import { poll } from "./current.js";

/** @typedef {{state: boolean, error: string}} Health */
/** @typedef {Health & {calls: number, delivered: number, pending: number, dead: number, discarded: number, age_seconds: number}} Delivery */
/**
 * @typedef {Health & {mode: "enabled"|"disabled"|"suspended"|"orphaned", input: string, connection: string, address?: string, topics: string[], nodes: string[], subscribed: boolean, granted_qos: number, received: number,
 *   backlog: number, filtered: number, buffered: number, discarded: number, dead: number, calls: number, disk_bytes: number,
 *   sessions_lost: number, stages?: import("./stages.js").Stage[], notice?: string, missing?: {name: string, count: number}[], services: Record<string, Delivery>}} Trigger
 */
/** @typedef {Health & {url: string, sessions: number, notice?: string, passed_over: number, broker?: {connections: number, dropped: number}}} Connection */
/** @typedef {Health & {kind: string, notice?: string, delivered: number, pending: number}} Service */
/** @typedef {Health & {value: unknown, quality: "good"|"stale"|"bad", unit: string, update_time?: string, change_time?: string, settable: boolean,
 *   writable?: boolean, type?: string, labels?: Record<string, string>}} Point */
/** @typedef {Health & {topic: string, published: number, last_published?: string}} Topic */
/** @typedef {Health & {kind: string, points: number}} Server */
/** @typedef {Health & {rows: number, columns: string[]|null, read: string|null}} Table */
/** @typedef {Health & {runs: number, overruns: number}} Pipeline */
/** @typedef {Health & {nodes: Record<string, Health & {live: boolean, config_differs: boolean, holds: string[]}>}} Cluster */
/**
 * @typedef {{node: string, problems: {kind: string, name?: string, error: string, blocking: boolean}[],
 *   config: Health & {hash: string}, store: Health & {used_bytes: number, limit_bytes: number, history_bytes: number}, cluster?: Cluster,
 *   connections: Record<string, Connection>, triggers: Record<string, Trigger>, services: Record<string, Service>,
 *   points: Record<string, Point>, topics: Record<string, Topic>, pipelines: Record<string, Pipeline>,
 *   servers: Record<string, Server>, tables: Record<string, Table>, sparkplug?: Record<string, Health>, events_dropped?: Record<string, number>}} Status
 */
/** @typedef {"received"|"calls"|"delivered"} Counter */

export const historyLength = 5 * 60 * 1000;
const rateLength = 4500;

/** @type {{time: number, received: Map<string, number>, calls: Map<string, number>, delivered: Map<string, number>}[]} */
let history = [];
/** @type {Status|undefined} */
let latest;
// Requests are numbered, so that an answer which comes late does not replace a newer one.
let [lastTurn, shownTurn] = [0, 0];
/** @type {Set<(status: Status) => void>} */
const watchers = new Set();

/** Asks for the status at once. @returns {Promise<Status>} */
export async function refresh() {
  const turn = ++lastTurn;
  /** @type {Status} */
  const now = await get("/status");
  if (latest && turn < shownTurn) return latest;
  [latest, shownTurn] = [now, turn];
  const time = Date.now();
  const counts = (elements, key) => new Map(Object.entries(elements).map(([name, e]) => [name, e[key]]));
  history = history.filter((past) => past.time > time - historyLength);
  if (time - (history.at(-1)?.time ?? 0) > 500) {
    history.push({ time, received: counts(now.triggers, "received"), calls: counts(now.triggers, "calls"), delivered: counts(now.services, "delivered") });
  }
  watchers.forEach((watcher) => watcher(now));
  return now;
}

/** Keeps the status fresh, and asks less often the larger it is. @param {AbortSignal} signal */
export function follow(signal) {
  signal.addEventListener("abort", () => (latest = undefined));
  poll(signal, async () => {
    const { triggers, points, topics } = await refresh();
    return Math.min(5000, 1000 + 2 * [triggers, points, topics].reduce((n, elements) => n + Object.keys(elements).length, 0));
  });
}

/** @returns {Promise<Status>} */
export const status = async () => latest ?? refresh();

/**
 * Calls show with each status, from the present one on.
 * @param {AbortSignal} signal @param {(status: Status) => void} show
 * @returns {() => void} shows the present one again
 */
export function watch(signal, show) {
  const again = () => void (latest && show(latest));
  if (signal.aborted) return again;
  watchers.add(show);
  signal.addEventListener("abort", () => watchers.delete(show));
  again();
  return again;
}

/** Gives the rate over the few seconds up to history[i]. @param {Counter} counter @param {string} name */
export function rateOf(counter, name, i = history.length - 1) {
  if (i < 1) return 0;
  let first = i - 1;
  while (first > 0 && history[first - 1].time > history[i].time - rateLength) first--;
  const [from, to] = [history[first], history[i]];
  const after = to[counter].get(name) ?? 0;
  return Math.max(0, (1000 * (after - (from[counter].get(name) ?? after))) / (to.time - from.time));
}

/** @param {Counter} counter @param {string} name @returns {[number, number][]} times and rates */
export const ratesOf = (counter, name) => history.slice(1).map((past, i) => [past.time, rateOf(counter, name, i + 1)]);

/** @param {Status} status */
export const deadLetters = ({ triggers }) => Object.values(triggers).reduce((n, t) => n + t.dead, 0);

/** Says why a service that answers has rejected its latest call, while there are dead letters to see. @param {Status} status @param {string} name */
export function rejecting({ services, triggers }, name) {
  const s = services[name];
  return s?.state && s.notice && Object.values(triggers).some((t) => t.dead > 0 && Object.hasOwn(t.services, name)) ? s.notice : "";
}

/** @param {Trigger} t */
export const lacking = (t) => t.missing && `messages keep lacking ${t.missing.map((m) => m.name).join(", ")}; check the spelling against a recent message`;

/** @param {Trigger} t @returns {import("./parts.js").Tone} */
export function toneOf(t) {
  if (t.mode === "disabled") return "idle";
  if (t.mode !== "enabled") return "warn";
  if (!t.state) return "bad";
  return t.notice || t.missing || t.dead > 0 ? "warn" : "good";
}
