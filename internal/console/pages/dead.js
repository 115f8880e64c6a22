// Dead letters: filter, inspect, replay and purge.

import { call, get } from "./api.js";
import { poll } from "./current.js";
import { fill, h } from "./dom.js";
import { clock, json, plural } from "./format.js";
import { deadLetters, refresh, status } from "./live.js";
import { listing } from "./paging.js";
import { act, button, confirmed, dialog, empty, field, form, heading, input, messageFacts, notice, select, table, toast, valuesOf } from "./parts.js";
import { tryWith } from "./try.js";

/** @typedef {{id: number, trigger: string, service: string, time: string, topic: string, error: string}} Letter */

const pageSize = 50;

/** @param {import("./app.js").Visit} visit */
export async function deadPage({ main, signal, query }) {
  const { triggers, services } = await status();
  /** The filter that the list shows, which is what the buttons for all act on. @type {Record<string, string>} */
  let filter = {};
  const list = listing((after) => `/dead?${new URLSearchParams({ ...filter, after: after || "0", limit: String(pageSize) })}`, rows);
  const { load } = list;

  /** @param {Letter[]} letters */
  function rows(letters) {
    const narrowed = Object.keys(filter).length > 0;
    for (const [b, verb] of [[replayAll, "Replay"], [purgeAll, "Purge"]]) [b.disabled, b.textContent] = [letters.length === 0, `${verb} ${narrowed ? "all that match" : "all"}`];
    if (letters.length === 0) {
      return narrowed ? empty("No dead letter matches") :
        empty("There are no dead letters", "A message that a trigger fails on, or that a service rejects, is kept here until you replay or purge it.");
    }
    return table(["Time.optional", "Trigger", "Topic and error.fill.cut", ".number"], letters.map((l) => ({
      key: json(l.id),
      cells: [h("span.muted", clock(l.time)), [h("a", { href: `#/overview/${l.trigger}` }, l.trigger), l.service && h("span.line.muted", `→ ${l.service}`)],
        [h("code.line.muted", l.topic), h("span.line", l.error)], button("Inspect", () => inspect(l), "small")],
    })));
  }

  const selection = () => (Object.keys(filter).length > 0 ? filter : { all: true });
  async function replay(picked) {
    const { replayed, failed } = await call("POST", "/dead/replay", picked);
    toast(`Replayed ${plural(replayed, "dead letter")}${failed > 0 ? `; ${failed} failed again` : ""}`, failed > 0 ? "warn" : "good");
    await Promise.all([load(), refresh()]);
  }
  const purge = (picked, what) => confirmed(`Purge ${what}?`, "What is purged is gone for good.", "Purge", async () => {
    toast(`Purged ${plural((await call("POST", "/dead/purge", picked)).purged, "dead letter")}`);
    await Promise.all([load(), refresh()]);
  });
  /** Says in words what the buttons for all act on. */
  const matched = () => ["every dead letter", filter.trigger && `of trigger ${filter.trigger}`, filter.service && `for service ${filter.service}`,
    filter.text && `with “${filter.text}”`].filter(Boolean).join(" ");
  const destination = () => field("Replay to", select({ name: "to" }, [["", "Where it was meant to go"], ...Object.keys(services)]));

  /** @param {Letter} letter */
  async function inspect(letter) {
    const [l, id] = [await get(`/dead/${json(letter.id)}`), letter.id];
    const purgeIt = () => {
      box.close();
      purge({ id }, "this dead letter");
    };
    const box = dialog(`Dead letter ${json(id)}`, [
      notice("bad", l.error),
      messageFacts(l.message, [["Time", clock(l.time)], ["Trigger", l.trigger], ["Service", l.service], ["Call", l.call && h("code", l.call)]]),
      "value" in l && [h("h3", "The call's value"), h("pre", json(l.value).slice(0, 16384))], destination(),
    ], { submit: "Replay", wide: true, work: ({ to }) => replay({ id, to }), more: [button("Purge", purgeIt), !l.message.size && button("Try it", () => tryWith(l.trigger, l.message))] });
  }

  const replayAll = button("Replay all", () => void dialog(`Replay ${matched()}?`,
    [h("p", "Each one, shown here or not, passes through the running config again."), destination()],
    { submit: "Replay", work: ({ to }) => replay({ ...selection(), to }) }));
  const purgeAll = button("Purge all", () => purge(selection(), matched()));
  const narrow = () => {
    filter = Object.fromEntries(Object.entries(valuesOf(filters)).filter(([, v]) => v));
    return list.restart();
  };
  const onchange = act(narrow);
  const filters = form("filters.letters", narrow,
    select({ name: "trigger", "aria-label": "Trigger", onchange }, [["", "All triggers"], ...Object.keys(triggers)], query.get("trigger")),
    select({ name: "service", "aria-label": "Service", onchange }, [["", "All services"], ...Object.keys(services)], query.get("service")),
    input({ name: "text", type: "search", placeholder: "Text in the error or topic", "aria-label": "Text in the error or topic", onchange }), h("button", "Search"));
  let known = deadLetters(await status());
  await narrow();
  fill(main, heading("Dead letters", replayAll, purgeAll), filters, h("section.card", list.element));
  // A search may read every letter, so it is not repeated unasked.
  poll(signal, async () => {
    const now = deadLetters(await status());
    if (now !== known && !filter.text && !filter.service) await load();
    known = now;
  });
}
