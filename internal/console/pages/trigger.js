// One trigger: its counts, rates, stages, services, open buffers, state and latest messages.

import { call, get, Refusal, url } from "./api.js";
import { chart } from "./chart.js";
import { fill, h, patch } from "./dom.js";
import { bytes, clock, count, json, plural, sentence, span } from "./format.js";
import { messageTable } from "./history.js";
import { historyLength, lacking, ratesOf, refresh, rejecting, toneOf, watch } from "./live.js";
import { badge, button, card, confirmed, dialog, empty, facts, figures, heading, notice, table } from "./parts.js";
import { lossesOf, reason } from "./problems.js";
import { stageCard, stateCard } from "./stages.js";

/** @typedef {import("./live.js").Status} Status */
/** @typedef {import("./live.js").Trigger} Trigger */

const buffersShown = 20;
const messagesShown = 10;
// A call that has waited this many seconds is not just passing through.
const longWait = 2;

/** @param {import("./app.js").Visit} visit */
export async function triggerPage({ main, signal, session, name, keep }) {
  const [top, source, stages, services, buffers, latest] = [h("div.stack"), h("div.body"), h("div.stack"), h("div.stack"), h("div.stack"), h("div")];
  const [rates, state] = [chart(), stateCard(name)];
  state.element.hidden = true;
  let paused = false;
  await keep(async () => {
    const [open, messages] = await Promise.all([
      get(url`/triggers/${name}/buffers?limit=${buffersShown}`), latestMessages(name), state.element.hidden || state.load()]);
    patch(buffers, open.length > 0 && card(open.length < buffersShown ? "Open buffers" : "The oldest open buffers", bufferTable(open)));
    // Rows hold still under the pointer or the keyboard, so that one can be picked.
    if (!paused && !latest.querySelector("tbody:hover, tbody :focus-visible")) patch(latest, messages);
  });
  const pause = button("Pause", (b) => {
    paused = !paused;
    b.textContent = paused ? "Go on" : "Pause";
  }, "small");
  fill(main, top, h("div.split", card("Messages a second", h("div.body", rates.element)), card("Source", source)), stages, services, buffers,
    state.element, card("History", latest, h("a", { href: `#/history?trigger=${name}` }, "Search and replay"), pause));
  watch(signal, (status) => {
    if (!Object.hasOwn(status.triggers, name)) return;
    const running = status.triggers[name].stages ?? [];
    state.element.hidden = !running.some((s) => s.kind === "state");
    patch(top, summary(name, status, session.edit));
    patch(stages, stageCard(running));
    patch(source, sourceFacts(status.triggers[name], !!status.cluster));
    patch(services, serviceCard(status.triggers[name], status));
    showRates(rates, name);
  });
}

/** @param {ReturnType<typeof chart>} rates @param {string} name */
function showRates(rates, name) {
  const series = /** @type {const} */ (["received", "calls"]).map((label) => ({
    label, samples: ratesOf(label, name).map(([time, rate]) => ({ time, value: Math.round(10 * rate) / 10 })),
  }));
  const to = Date.now();
  const from = Math.max(to - historyLength, Math.min(to - 60000, series[0].samples[0]?.time ?? to));
  rates.show(series, { from, to, gap: 15000, zero: true });
}

/** @param {string} name @param {Trigger} t */
function controls(name, t) {
  const control = (/** @type {string} */ action) => call("POST", url`/triggers/${name}/${action}`).then(refresh);
  const direct = (/** @type {string} */ action) => button(sentence(action), () => control(action));
  const forget = () => confirmed(`Forget ${name}?`,
    `This ends its session at the broker, and removes for good its backlog of ${plural(t.backlog, "message")} and its ${plural(t.dead, "dead letter")}.`,
    "Forget", () => call("POST", url`/triggers/${name}/forget`).then(() => (location.hash = "#/")));
  const disable = () => {
    const loss = t.input === "mqtt" ?
      "The broker queues them only up to its own limit (1,000 by default in Mosquitto), and drops the rest, and those at QoS 0." :
      "What would have come meanwhile is not kept.";
    const box = dialog(`Disable ${name}?`, [
      notice("warn", `A disabled trigger takes no messages. ${loss}`),
      h("p", "A suspended trigger goes on storing its messages, and handles them when you resume it."),
    ], {
      submit: "Disable", danger: true, work: () => control("disable"),
      more: t.mode === "enabled" && button("Suspend instead", () => control("suspend").then(() => box.close()), "primary"),
    });
  };
  if (t.mode === "orphaned") return button("Forget", forget, "danger");
  const tryIt = h("a.button", { href: `#/try/${name}` }, "Try it");
  if (t.mode === "disabled") return [tryIt, direct("enable")];
  return [tryIt, direct(t.mode === "enabled" ? "suspend" : "resume"), button("Disable", disable)];
}

/** @param {string} name @param {Status} status @param {boolean} editable */
function summary(name, status, editable) {
  const t = status.triggers[name];
  /** What is wrong with each of its services, unless the trigger's own notice says it. */
  const troubles = Object.entries(t.services).flatMap(([service, d]) => {
    const why = d.error || (t.dead > 0 && rejecting(status, service));
    return why && !t.notice?.includes(`${service}: ${why}`) ? [notice("warn", "Service ", h("strong", service), `: ${why}`)] : [];
  });
  const losses = lossesOf(status).filter((p) => p.kind === "trigger" && p.name === name);
  const missing = lacking(t);
  const state = t.mode !== "enabled" ? badge(toneOf(t), t.mode) : t.state ? badge("good", "enabled") : badge("bad", "down");
  return [
    heading([h("a.muted", { href: "#/" }, "Overview /"), name, state],
      editable && t.mode !== "orphaned" && h("a.button", { href: `#/edit/trigger?name=${name}` }, "Change"), controls(name, t)),
    h("div.stack", t.error && notice(toneOf(t), sentence(t.error)), t.notice && notice("warn", sentence(t.notice)),
      troubles, missing && notice("warn", sentence(missing)), losses.map((p) => notice("warn", reason(p)))),
    figures([
      ["Received", count(t.received)], ["Not yet evaluated", count(t.backlog)], ["Filtered", count(t.filtered)], ["Buffered", count(t.buffered)],
      ["Discarded", count(t.discarded)], ["Calls", count(t.calls)],
      ["Dead letters", t.dead > 0 ? h("a", { href: `#/dead?trigger=${name}` }, count(t.dead)) : "0", t.dead > 0 && "warn"],
    ]),
  ];
}

/** @param {Trigger} t @param {boolean} clustered */
function sourceFacts(t, clustered) {
  const titles = new Map([["event", "Events"], ["webhook", "Path"]]);
  return facts([
    ["Input", t.input],
    [titles.get(t.input) ?? "Topics", h("div.chips", t.topics.map((topic) => h("code", topic)), t.topics.length === 0 && "none yet")],
    ["Address", t.address], ["Connection", t.connection && `${t.connection}, ${t.subscribed ? `QoS ${t.granted_qos}` : "not subscribed"}`],
    ["Nodes", clustered && t.nodes.join(", ")], ["On disk", `${bytes(t.disk_bytes)} of backlog, dead letters included`],
  ]);
}

/** @param {Trigger} t @param {Status} status */
function serviceCard(t, status) {
  const deliveries = Object.entries(t.services);
  const rows = deliveries.map(([service, d]) => {
    const waits = d.pending > 0 && d.age_seconds > longWait;
    const rejects = t.dead > 0 && rejecting(status, service);
    const state = !d.state ? badge("bad", "failing") : waits ? badge("warn", "waiting") : rejects ? badge("warn", "rejecting") : badge("good", "working");
    const waiting = [count(d.pending), waits && h("span.muted", ` for ${span(d.age_seconds)}`)];
    return { key: service, cells: [h("strong", service), state, count(d.delivered), waiting, count(d.discarded), count(d.dead)] };
  });
  return rows.length > 0 && card("Services", [
    table(["Service.fill", "State.plain", "Delivered.number", "Waiting.number", "Discarded.number", "Given up.number"], rows),
    deliveries.some(([, d]) => d.dead > 0) && h("p.foot", "“Given up” counts the calls that became dead letters, those purged since included."),
  ]);
}

/** @param {{key: unknown, count: number, size?: number, opened: string, seconds_left: number|null}[]} open */
function bufferTable(open) {
  return table(["Key", "Fill.fill", "Opened.optional", "Closes in.number"], open.map((b) => ({
    key: json(b.key),
    cells: [
      b.key === null ? h("span.muted", "all messages") : h("code", typeof b.key === "string" ? b.key : json(b.key)),
      b.size ? [h("progress", { max: b.size, value: b.count, "aria-hidden": "true" }), ` ${count(b.count)} of ${count(b.size)}`] : plural(b.count, "message"),
      clock(b.opened), b.seconds_left === null ? "when full" : span(b.seconds_left),
    ],
  })));
}

/** @param {string} name */
async function latestMessages(name) {
  try {
    const { items } = await get(url`/history?trigger=${name}&newest=true&limit=${messagesShown}`);
    return items.length > 0 ? messageTable(items) : empty("No message yet", "Those that this trigger gets from now on show here.");
  } catch (e) {
    if (!(e instanceof Refusal) || e.status !== 409) throw e;
    return empty("No message is kept", sentence(e.message));
  }
}
