// One device: its modules over a range of time, an actuator's controls, and how its board connects.

import { instructions, showKey } from "./access.js";
import { call, get, url } from "./api.js";
import { commandTable, controls } from "./control.js";
import { remember } from "./current.js";
import { presence } from "./devices.js";
import { fill, h, patch } from "./dom.js";
import { ago, clock, sentence } from "./format.js";
import { bucketsShown, describe, moduleCard } from "./module.js";
import { pager } from "./paging.js";
import { act, button, card, confirmed, empty, explained, form, heading, input, notice, options, select } from "./parts.js";

/** @typedef {import("./module.js").Device} Device */
/** @typedef {import("./module.js").Range} Range */

const ranges = [
  ["600", "Last 10 minutes"], ["3600", "Last hour"], ["86400", "Last day"], ["604800", "Last week"], ["2592000", "Last 30 days"],
  ["31536000", "Last year"],
];
const modulesShown = 12;
const commandsShown = 6;

/** Gives the shortest range that has each module's last reading well within it. @param {Device} device */
function fitting({ modules }) {
  const oldest = Math.max(0, ...modules.map((m) => (Date.now() - Date.parse(m.update_time ?? "")) / 1000).filter(Number.isFinite));
  return (ranges.find(([seconds]) => Number(seconds) > 2 * oldest) ?? ranges[ranges.length - 1])[0];
}

/** @param {import("./app.js").Visit} visit */
export async function devicePage({ main, name, query, keep }) {
  const path = url`/devices/${name}`;
  /** @type {Device} */
  let device = await get(path);
  const access = await get(`${path}/access`);
  const actuator = device.kind === "actuator";
  /** @type {import("./control.js").Command[]} */
  let commands = [];
  /** How far back the charts reach, in seconds. */
  let back = ranges.find(([seconds]) => seconds === query.get("last"))?.[0] ?? fitting(device);
  const asked = { from: Number(query.get("from")), to: Number(query.get("to")) };
  /** The range that was zoomed to, which stands in for back. @type {Range|undefined} */
  let zoomed = asked.from >= 0 && asked.from < asked.to && asked.to < Date.now() + 86400000 ? asked : undefined;
  /** @type {Map<string, ReturnType<typeof moduleCard>>} */
  const cards = new Map();
  /** Which charts were last asked for, and when. */
  let charted = { what: "", readings: "", time: 0 };
  const [state, about, modules, turner, switches, log] = [h("span"), h("div.stack"), h("div.modules"), h("div.stack"), h("div.stack"), h("div")];
  const range = select({ name: "range", "aria-label": "Time range", onchange: act(chooseRange) }, []);
  const paged = pager(modulesShown, () => explained(loadCharts));

  function chooseRange() {
    if (range.value === "zoomed") return;
    [back, zoomed] = [range.value, undefined];
    remember({ last: back });
    return loadCharts();
  }

  /** @param {number} from @param {number} to */
  function zoom(from, to) {
    zoomed = { from: Math.floor(from), to: Math.ceil(to) };
    remember({ from: String(zoomed.from), to: String(zoomed.to) });
    return explained(loadCharts);
  }

  /** @param {import("./module.js").Module} m */
  function cardOf(m) {
    const made = cards.get(m.name) ?? moduleCard(name, m.name, zoom);
    cards.set(m.name, made);
    return made;
  }

  async function loadCharts() {
    const [page] = paged(device.modules);
    const now = Date.now();
    const period = zoomed ?? { from: now - 1000 * Number(back), to: now + 1000 };
    const wanted = { what: JSON.stringify([zoomed ?? back, page.map((m) => m.name)]), readings: page.map((m) => m.update_time).join(), time: now };
    // A chart changes with a new reading, and otherwise only as time moves on by a bucket.
    const bucket = (period.to - period.from) / bucketsShown;
    const lasts = wanted.readings === charted.readings ? bucket : Math.min(bucket, 10000) / 5;
    if (wanted.what !== charted.what || now - charted.time > lasts) {
      charted = wanted;
      const histories = await Promise.all(page.map((m) => cardOf(m).fetch(period))).catch((e) => {
        charted = { ...wanted, what: "" };
        throw e;
      });
      if (charted === wanted) page.forEach((m, i) => cardOf(m).take(histories[i], period));
    }
    draw();
  }

  /** @type {import("./control.js").Send} */
  const send = (module, value) => call("POST", `${path}/commands`, { module, value });

  function draw() {
    const [page, turn] = paged(device.modules);
    const elements = page.map((m) => cardOf(m).element);
    if (elements.length !== modules.children.length || elements.some((e, i) => modules.children[i] !== e)) fill(modules, elements);
    page.forEach((m) => cardOf(m).show(device, m));
    patch(turner, turn && h("section.card", turn), page.length === 0 &&
      h("section.card", empty("No reading yet", `What the board ${actuator ? "reports" : "sends"}, such as m1=21.5, shows here with its history.`)));
    patch(range, options(zoomed ? [...ranges, ["zoomed", `${clock(zoomed.from)} to ${clock(zoomed.to)}`]] : ranges));
    range.value = zoomed ? "zoomed" : back;
    patch(state, presence(device));
    patch(about, h("p.muted.wrap", `${sentence(device.kind)} of ${device.user}, ${device.seen ? `last seen ${ago(device.seen)}` : "never seen"}.`),
      device.error && notice("warn", sentence(device.error)));
    if (!actuator) return;
    patch(switches, controls(device, commands, send));
    patch(log, commandTable(device, commands.slice(0, commandsShown)));
  }

  const rotate = () => confirmed(`Give ${name} a new key?`, "The board is cut off until it has the new one.", "Make a new key",
    async () => showKey(await call("POST", `${path}/rotate-key`)));
  const remove = () => confirmed(`Remove ${name}?`, "Its key stops working, and its history is removed for good.", "Remove",
    () => call("DELETE", path).then(() => (location.hash = "#/devices")));
  const order = form("filters.order", (typed) => send(typed.module, typed.value),
    input({ name: "module", value: "m1", required: true, "aria-label": "Module" }),
    input({ name: "value", placeholder: "Any value", required: true, "aria-label": "Value" }), h("button", "Send"));
  fill(main, heading([h("a.muted", { href: "#/devices" }, "Devices /"), name, state], range, button("New key", rotate), button("Remove", remove)),
    about,
    actuator && h("div.split.even",
      card("Control", h("div.body.stack", switches, order), button("Add a module", () => describe(device), "small")), card("Commands", log)),
    modules, turner,
    h("details.card.connect", { open: !device.seen }, h("summary", "How to connect"), h("div.body.stack",
      h("p.muted", "KEY stands for the device's key, which was shown once. If it is lost, make a new key."), instructions(access))));
  draw();
  await keep(async () => {
    // The device is read last, so that a switch is never older than the command beside it.
    if (actuator) commands = (await get(`${path}/commands?limit=50`)).items;
    device = await get(path);
    await loadCharts();
  });
}
