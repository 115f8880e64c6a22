// One trigger: its counts, rates, services, open buffers and recent messages.

import { call, get, url } from "./api.js";
import { chart } from "./chart.js";
import { poll } from "./current.js";
import { fill, h, patch } from "./dom.js";
import { brief, bytes, clock, count, json, payload, plural, sentence, span } from "./format.js";
import { historyLength, lacking, ratesOf, refresh, toneOf, watch } from "./live.js";
import { badge, button, card, confirmed, empty, facts, figures, heading, notice, table } from "./parts.js";
import { tryWith } from "./try.js";

/** @typedef {{time: string, message: import("./format.js").Message, outcome: string, stage: string, calls: number, value?: unknown, error?: string}} Recent */

const actions = { enabled: ["suspend", "disable"], suspended: ["resume", "disable"], disabled: ["enable"], orphaned: [] };
const buffersShown = 20;

/** @param {import("./app.js").Visit} visit */
export async function triggerPage({ main, signal, name }) {
  const [top, buffers, recent] = [h("div.stack"), h("div.stack"), h("div")];
  const path = url`/triggers/${name}`;
  let paused = false;
  const load = async () => {
    const [open, messages] = await Promise.all([get(`${path}/buffers?limit=${buffersShown}`), get(`${path}/recent`)]);
    patch(buffers, open.length > 0 && card(open.length < buffersShown ? "Open buffers" : "The oldest open buffers", bufferTable(open)));
    // Rows hold still under the pointer or the keyboard, so that one can be picked.
    if (!paused && !recent.querySelector("tbody:hover, tbody :focus-visible")) patch(recent, recentTable(name, messages));
  };
  await load();
  const pause = button("Pause", (b) => {
    paused = !paused;
    b.textContent = paused ? "Go on" : "Pause";
  }, "small");
  fill(main, top, buffers, card(["Recent messages", h("small", "a sample")], recent, pause));
  watch(signal, (status) => Object.hasOwn(status.triggers, name) && patch(top, summary(name, status)));
  poll(signal, load);
}

/** @param {string} name @param {import("./live.js").Status} status */
function summary(name, { triggers, services, cluster }) {
  const t = triggers[name];
  /** What is wrong with each of its services, unless the trigger's own notice says it. */
  const troubles = Object.entries(t.services).flatMap(([service, d]) => {
    const why = d.error || (d.dead > 0 && services[service]?.notice);
    return why && !t.notice?.includes(`${service}: ${why}`) ? [notice("warn", "Service ", h("strong", service), `: ${why}`)] : [];
  });
  const control = (action) => call("POST", url`/triggers/${name}/${action}`);
  const forget = () => confirmed(`Forget ${name}?`, "This ends its session at the broker, and removes its backlog and dead letters for good.", "Forget",
    () => control("forget").then(() => (location.hash = "#/")));
  const missing = lacking(t);
  const state = t.mode !== "enabled" ? badge(toneOf(t), t.mode) : t.state ? badge("good", "enabled") : badge("bad", "down");
  const series = [{ label: "received", points: ratesOf("received", name) }, { label: "calls", points: ratesOf("calls", name) }];
  const to = Date.now();
  return [
    heading([h("a.muted", { href: "#/" }, "Overview /"), name, state],
      t.mode === "orphaned" ? button("Forget", forget, "danger") : h("a.button", { href: `#/try/${name}` }, "Try it"),
      actions[t.mode].map((action) => button(sentence(action), () => control(action).then(refresh)))),
    h("div.stack", t.error && notice(toneOf(t), sentence(t.error)), t.notice && notice("warn", sentence(t.notice)),
      troubles, missing && notice("warn", sentence(missing)),
      t.sessions_lost > 0 && notice("warn", `The broker has lost this trigger's session ${plural(t.sessions_lost, "time")}, so messages may be missing.`)),
    figures([
      ["Received", count(t.received)], ["Backlog", count(t.backlog)], ["Filtered", count(t.filtered)], ["Buffered", count(t.buffered)],
      ["Discarded", count(t.discarded)], ["Calls", count(t.calls)],
      ["Dead letters", t.dead > 0 ? h("a", { href: `#/dead?trigger=${name}` }, count(t.dead)) : "0", t.dead > 0 && "warn"],
    ]),
    h("div.split",
      card("Messages a second", h("div.body", chart(series, { from: Math.max(to - historyLength, Math.min(to - 60000, series[0].points[0]?.[0] ?? to)), to, zero: true }))),
      h("div.stack",
        card("Source", h("div.body", facts([
          [t.input === "event" ? "Events" : "Topics", h("div.chips", t.topics.map((topic) => h("code", topic)), t.topics.length === 0 && "none yet")],
          ["Connection", t.connection && `${t.connection}, QoS ${t.granted_qos}`], ["Nodes", cluster && t.nodes.join(", ")], ["On disk", bytes(t.disk_bytes)],
        ]))),
        Object.keys(t.services).length > 0 && table(["Service.fill", "Delivered.number", "Waiting.number", "Dead.number"], Object.entries(t.services).map(([service, d]) => ({
          key: service,
          cells: [badge(!d.state ? "bad" : d.dead > 0 && services[service]?.notice ? "warn" : "good", service), brief(d.delivered), [brief(d.pending), d.age_seconds > 2 && h("span.muted", ` for ${span(d.age_seconds)}`)], brief(d.dead)],
        }))))),
  ];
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

/** @param {string} name @param {Recent[]} messages */
function recentTable(name, messages) {
  if (messages.length === 0) return empty("No message yet", "Those that this trigger handles from now on show here.");
  return table(["Time.optional", "Message.half", "What became of it.half", ".number"], messages.map((r) => ({
    key: "",
    cells: [
      h("span.muted", clock(r.time)), h("div.pair", h("code.line.muted", r.message.topic), h("code.line", payload(r.message))), h("div.pair", outcome(r)),
      !r.message.size && button("Try", () => tryWith(name, r.message), "small"),
    ],
  })));
}

/** @param {Recent} r */
function outcome(r) {
  if (r.outcome === "dead") return [badge("bad", "dead letter"), h("span.line", { title: r.error }, r.error)];
  if (r.outcome === "called") return [badge("good", plural(r.calls, "call")), "value" in r && h("code.line", json(r.value))];
  return badge("idle", r.outcome === "buffered" ? "buffered" : `held back by ${r.stage}`);
}
