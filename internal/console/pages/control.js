// An actuator's controls, and the commands that it was given.

import { h } from "./dom.js";
import { clock, shorten, span } from "./format.js";
import { describe, described, valueOf } from "./module.js";
import { act, badge, button, empty, form, input, table } from "./parts.js";

/** @typedef {import("./module.js").Device} Device */
/** @typedef {{id: number, state: string, module: string, value: string, source: string, caused: string, expires: string}} Command */
/** @typedef {(module: string, value: unknown) => unknown} Send */

/** @type {Record<string, import("./parts.js").Tone>} */
const tones = { queued: "warn", sent: "idle", delivered: "good", confirmed: "good", expired: "bad", superseded: "idle" };

/** @param {Command} c */
const stateOf = (c) => (c.state === "queued" ? `queued, expires in ${span((Date.parse(c.expires) - Date.now()) / 1000)}` : c.state);

/**
 * Gives a control for each module that takes commands. Its sort follows the module's description, never its value.
 * @param {Device} device @param {Command[]} commands newest first @param {Send} send
 */
export function controls(device, commands, send) {
  const names = new Set(["m1", ...Object.keys(device.descriptions ?? {}), ...[...(device.outputs ?? []), ...commands].map((each) => each.module)]);
  return [...names].filter((name) => described(device, name).kind !== "reading").sort((a, b) => Number(a.slice(1)) - Number(b.slice(1)))
    .map((name) => control(device, name, commands.find((c) => c.module === name), send));
}

/**
 * Shows what the board is known to have, with the last command beside it.
 * @param {Device} device @param {string} name @param {Command|undefined} last @param {Send} send
 */
function control(device, name, last, send) {
  const { label, kind, measure } = described(device, name);
  const known = device.outputs?.find((output) => output.module === name);
  const now = known && valueOf(known);
  const progress = last && badge(tones[last.state], last.value === now ? stateOf(last) : `${shorten(last.value, 12)}: ${stateOf(last)}`);
  const plain = kind === "switch" && (now === "0" || now === "1");
  const flip = act(() => send(name, now === "1" ? 0 : 1));
  return h("div.handed.control", { "data-key": name },
    Object.assign(button("Describe", () => describe(device, name), "small"), { ariaLabel: `Describe ${label}` }),
    h("span", h("strong", label), " ", !known ? h("span.muted", "not known yet") : !plain && h("code", measure(known, 40)), " ", progress),
    h("div.actions", kind === "switch" ?
      h("button.switch", { type: "button", role: "switch", "aria-label": label, "aria-checked": String(now === "1"), onclick: flip }) :
      form("filters.order", ({ setting }) => send(name, setting), input({ name: "setting", required: true, size: 6, "aria-label": label }), h("button", "Set"))));
}

/** @param {Device} device @param {Command[]} commands */
export function commandTable(device, commands) {
  if (commands.length === 0) return empty("No command yet");
  return table(["Made", "Command.fill.plain", "From.optional", "State.number.plain"], commands.map((c) => {
    const { label } = described(device, c.module);
    const what = [h("code.wrap", `${c.module}=${c.value}`), label !== c.module && h("span.muted", ` ${label}`)];
    return { key: String(c.id), cells: [h("span.muted", clock(c.caused)), what, c.source, badge(tones[c.state], stateOf(c))] };
  }));
}
