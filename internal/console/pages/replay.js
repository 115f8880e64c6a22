// Replaying a range of a trigger's history to one service.

import { call, get, url } from "./api.js";
import { examples, notes } from "./differences.js";
import { h } from "./dom.js";
import { clock, count, plural, sentence } from "./format.js";
import { badge, button, card, dialog, facts, field, notice, select } from "./parts.js";

/**
 * Asks for a trigger and a service, shows what would be sent, and starts the replay once that is confirmed.
 * @param {import("./live.js").Status} status @param {string} chosen @param {{from?: string, until?: string}} range
 * @param {(trigger: string) => unknown} started
 */
export function askToReplay({ triggers, services }, chosen, range, started) {
  // The end is fixed now, so that no more is sent than the preview has counted.
  const period = { until: new Date().toJSON(), ...range };
  const when = `from ${period.from ? clock(period.from) : "the start of the history"} until ${clock(period.until)}`;
  dialog("Replay recorded messages", [
    h("p", `All of a trigger's messages ${when} go through the running config again, whatever their topic, text or outcome. One service gets the results.`),
    field("Trigger", select({ name: "trigger" }, Object.keys(triggers), chosen)),
    field("To the service", select({ name: "to", required: true }, [["", "choose…"], ...Object.keys(services)])),
  ], {
    submit: "Preview",
    async work({ trigger, to }) {
      /** @type {import("./differences.js").Diff} */
      const d = await call("POST", url`/history/replays/${trigger}/try`, { ...period, to });
      const calls = plural(d.added, "call");
      dialog(d.added > 0 ? `Send ${calls} to ${to}?` : "There is nothing to send", [
        h("p", `${trigger} makes ${calls} of ${plural(d.messages, "message")} ${when}.`, d.added > 0 && " What is sent cannot be taken back."),
        d.dead > 0 && notice("warn", `It fails on ${plural(d.dead, "message")}.`), examples(d),
      ], {
        submit: d.added > 0 ? `Send ${calls}` : undefined, danger: true, wide: true,
        work: () => call("POST", url`/history/replays/${trigger}`, { ...period, to }).then(() => started(trigger)),
      });
    },
  });
}

/** Shows a trigger's latest replay, if it has had one. @param {string} trigger */
export async function progress(trigger) {
  const path = url`/history/replays/${trigger}`;
  const r = await get(path);
  const tone = r.state === "failed" ? "bad" : r.state === "done" && r.dead + r.failed === 0 ? "good" : "warn";
  return r.state && card([`Replay to ${r.service}`, badge(tone, r.state)],
    h("div.body.stack", facts([
      ["Started", clock(r.started)],
      ["Messages", [h("progress", { max: r.messages, value: r.evaluated, "aria-hidden": "true" }), `${count(r.evaluated)} of ${count(r.messages)}`]],
      ["Delivered", `${count(r.delivered)} of ${plural(r.calls, "call")}`],
      ["Refused", r.dead > 0 && h("a", { href: url`#/dead?trigger=${trigger}` }, plural(r.dead, "dead letter"))],
      ["Failed", r.failed > 0 && plural(r.failed, "message")],
    ]), r.error && notice("bad", sentence(r.error)), notes(r.notes ?? [])),
    r.state === "running" && button("Cancel the replay", () => call("DELETE", path), "small"));
}
