// One device: charts of its modules, and for an actuator its switches and commands.

import { call, get, url } from "./api.js";
import { chart } from "./chart.js";
import { presence, showAccess, valueOf } from "./devices.js";
import { poll } from "./current.js";
import { fill, h, patch } from "./dom.js";
import { ago, clock, sentence } from "./format.js";
import { act, badge, button, card, confirmed, empty, form, heading, input, notice, select, table } from "./parts.js";

/** @typedef {{id: number, state: string, module: string, value: string, source: string, updated: string}} Command */

const ranges = [["600", "Last 10 minutes"], ["3600", "Last hour"], ["86400", "Last day"], ["604800", "Last week"], ["2592000", "Last 30 days"]];
/** @type {Record<string, import("./parts.js").Tone>} */
const tones = { queued: "warn", sent: "idle", delivered: "good", confirmed: "good", expired: "bad", superseded: "idle" };
const chartsShown = 12;
const commandsShown = 6;

/** @param {import("./app.js").Visit} visit */
export async function devicePage({ main, signal, name }) {
  const path = url`/devices/${name}`;
  /** @type {import("./devices.js").Device} */
  let device = await get(path);
  const actuator = device.kind === "actuator";
  /** @type {Command[]} */
  let commands = [];
  /** @type {Map<string, [number, number][]>} */
  let histories = new Map();
  let [from, to] = [0, 0];
  const [state, about, modules, switches, log] = [h("span"), h("div.stack"), h("div.modules"), h("div.stack"), h("div")];
  const range = select({ "aria-label": "Time range", onchange: act(() => load(true)) }, ranges, sessionStorage.getItem("range"));

  /** @param {boolean} [anew] asks for the charts even if they are fresh */
  async function load(anew) {
    sessionStorage.setItem("range", range.value);
    // The device is read last, so that a switch is never older than the command beside it.
    if (actuator) commands = (await get(`${path}/commands?limit=50`)).items;
    device = await get(path);
    const charted = device.modules.filter((m) => typeof m.value === "number").slice(0, chartsShown);
    // A chart has a point for each 200th of its range, so it needs no asking sooner than that.
    if (anew || charted.length !== histories.size || Date.now() - to > 5 * range.value) {
      [from, to] = [Date.now() - 1000 * range.value, Date.now()];
      histories = new Map(await Promise.all(charted.map(/** @returns {Promise<[string, [number, number][]]>} */ async (m) => {
        const { buckets } = await get(path + url`/history?points=200&module=${m.name}&from=${new Date(from).toISOString()}`);
        return [m.name, buckets.map((b) => [Date.parse(b.time), b.average])];
      })));
    }
    draw();
  }

  const send = (module, value) => call("POST", `${path}/commands`, { module, value }).then(() => load());

  /** The switch shows what the board is known to have. The last command stands beside it. @param {string} module */
  function toggle(module) {
    const known = device.outputs?.find((output) => output.module === module);
    const [now, last] = [known ? valueOf(known) : "0", commands.find((c) => c.module === module)];
    const flip = act(() => send(module, now === "1" ? 0 : 1));
    const progress = last && badge(tones[last.state], known && last.value === now ? last.state : `${last.value.slice(0, 24)}: ${last.state}`);
    return h("div.handed", { "data-key": module }, h("span", h("strong", module), " ", !known && h("span.muted", "not known yet "), progress),
      now === "0" || now === "1" ? h("button.switch", { type: "button", role: "switch", "aria-label": module, "aria-checked": String(now === "1"), onclick: flip }) : h("code.wrap", now));
  }

  /** @param {import("./devices.js").Module} m */
  function reading(m) {
    const points = histories.get(m.name) ?? [];
    const body = points.length > 0 ? drawn(m.name, points) : histories.has(m.name) && h("p.muted", "It has no number in this time range.");
    return card([m.name, h("small", ago(m.update_time))], body && h("div.body", body), h("strong.reading", valueOf(m).slice(0, 80)));
  }

  function drawn(label, points) {
    const c = chart();
    c.show([{ label, samples: points.map(([time, value]) => ({ time, value })) }], { from, to, steps: actuator, gap: (to - from) / 20 });
    return c.element;
  }

  function draw() {
    patch(state, presence(device));
    patch(about, h("p.muted", `${sentence(device.kind)} of ${device.user}, ${device.seen ? `last seen ${ago(device.seen)}` : "never seen"}.`),
      device.error && notice("warn", sentence(device.error)));
    patch(modules, device.modules.map(reading), device.modules.length === 0 && h("section.card", empty("No reading yet", `What the board ${actuator ? "reports" : "sends"}, such as m1=21.5, shows here with its history.`)));
    const known = new Set(["m1", ...[...(device.outputs ?? []), ...commands].map((each) => each.module)]);
    patch(switches, [...known].sort((a, b) => Number(a.slice(1)) - Number(b.slice(1))).map(toggle));
    patch(log, commands.length === 0 ? empty("No command yet") : table(["Time", "Command.fill", "From.optional", "State"], commands.slice(0, commandsShown).map((c) => ({
      key: String(c.id), cells: [h("span.muted", clock(c.updated)), h("code.wrap", `${c.module}=${c.value}`), c.source, badge(tones[c.state], c.state)],
    }))));
  }

  const rotate = () => confirmed(`Give ${name} a new key?`, "The board is cut off until it has the new one.", "Make a new key",
    async () => showAccess(await call("POST", `${path}/rotate-key`)));
  const remove = () => confirmed(`Remove ${name}?`, "Its key stops working, and its history is removed for good.", "Remove",
    () => call("DELETE", path).then(() => (location.hash = "#/devices")));
  await load();
  fill(main, heading([h("a.muted", { href: "#/devices" }, "Devices /"), name, state], range, button("New key", rotate), button("Remove", remove)), about,
    actuator && h("div.split.side",
      card("Control", h("div.body.stack", switches, form("filters.order", (order) => send(order.module, order.value),
        input({ name: "module", value: "m1", required: true, "aria-label": "Module" }),
        input({ name: "value", placeholder: "Value", required: true, "aria-label": "Value" }), h("button", "Send")))),
      card("Commands", log)),
    modules);
  poll(signal, load);
}
