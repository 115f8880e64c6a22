// The history: finding a recorded message, and what became of it.

import { call, get, url } from "./api.js";
import { remember } from "./current.js";
import { differences } from "./differences.js";
import { fill, h, patch } from "./dom.js";
import { clock, count, json, payload, plural, sentence, shorten } from "./format.js";
import { status } from "./live.js";
import { badge, button, card, copy, dialog, empty, facts, field, form, heading, input, messageFacts, notice, select, table, yaml } from "./parts.js";
import { askToReplay, progress } from "./replay.js";
import { tryWith } from "./try.js";

/** @typedef {import("./format.js").Message & {id: string, time: string, trigger: string, outcome: string, stage?: string, error?: string}} Recorded */
/** @typedef {{id: string, time: string, value: unknown, members?: number, amends?: boolean, deliveries: {service: string, state: string, error?: string}[]}} Call */

const pageSize = 50;
// A search by outcome asks for more until it has a page, but for no longer than this many ms.
const searchTime = 3000;
const outcomes = [["", "any"], ["called", "made a call"], "filtered", "buffered", ["dead", "dead letter"], "waiting", "unknown"];

/** @param {Recorded} r */
function outcome(r) {
  if (r.outcome === "dead") return [badge("bad", "dead letter"), h("span.under", shorten(r.error ?? "", 300))];
  // A call that was made may still wait, so it is not green.
  if (r.outcome === "called") return badge("idle", "call made");
  return badge("idle", r.outcome === "filtered" ? `filtered by ${r.stage}` : r.outcome);
}

/** @param {Recorded[]} messages @param {boolean} [named] with each one's trigger */
export function messageTable(messages, named) {
  return table(["Time.plain", ...(named ? ["Trigger.plain"] : []), "Message.half", "What became of it.half"], messages.map((r) => ({
    key: r.id,
    cells: [
      h("a", { href: url`#/history?id=${r.id}` }, clock(r.time)), ...(named ? [r.trigger] : []),
      [h("code.under.muted", shorten(r.topic, 200)), h("code.line", payload(r))], outcome(r),
    ],
  })));
}

/** @param {import("./app.js").Visit} visit */
export async function historyPage(visit) {
  const { main, query, keep } = visit;
  if (query.has("id")) return messagePage(visit, query.get("id") ?? "");
  const running = await status();
  const [list, replay] = [h("div"), h("div.stack")];
  const choices = Object.fromEntries(["trigger", "topic", "text", "outcome", "from", "until"].map((key) => [key, query.get(key) ?? ""]));
  const range = () => Object.fromEntries(["from", "until"].filter((end) => choices[end]).map((end) => [end, new Date(choices[end]).toJSON() ?? choices[end]]));
  /** @type {Recorded[]} */
  let found = [];
  let turn = 0;

  /** @param {string} after where the search has stopped, if it has not reached the end */
  function nothingFound(after) {
    if (after) return empty("Nothing has matched so far");
    if (Object.values(choices).some(Boolean)) return empty("No kept message matches");
    return empty("No message is kept yet", "Each message that a trigger takes is listed here, with what became of it.");
  }

  /** Goes on from a place in the search, or starts it. @param {string} after */
  async function load(after) {
    const [mine, deadline, items] = [++turn, Date.now() + searchTime, after ? [...found] : []];
    const wanted = items.length + pageSize;
    let damaged = 0;
    if (!after) fill(list, empty("Searching…"));
    do {
      const asked = new URLSearchParams({ trigger: choices.trigger, topic: choices.topic, text: choices.text, ...range(), after });
      const page = await get(`/history?newest=true&limit=${choices.outcome ? 4 * pageSize : pageSize}&${asked}`).catch((e) => {
        if (mine === turn) fill(list, empty("The history cannot be searched", sentence(e.message)));
      });
      if (!page || mine !== turn) return;
      items.push(...page.items.filter((/** @type {Recorded} */ r) => !choices.outcome || r.outcome === choices.outcome));
      [after, damaged] = [page.next ?? "", damaged + (page.damaged ?? 0)];
    } while (after && items.length < wanted && Date.now() < deadline);
    found = items;
    patch(list, items.length > 0 ? messageTable(items, !choices.trigger) : nothingFound(after),
      damaged > 0 && notice("warn", `${plural(damaged, "record")} could not be read, so messages are missing.`),
      h("div.foot.actions", h("span.place", `${plural(items.length, "message")}, newest first, as of ${clock(Date.now())}`),
        after && button("Search further back", () => load(after), "small")));
  }

  const choose = () => remember(Object.assign(choices, Object.fromEntries(new FormData(filters))));
  const find = () => {
    choose();
    return load("");
  };
  const submit = () => filters.requestSubmit();
  const time = (/** @type {string} */ name) => h("input", { type: "datetime-local", step: 1, name, value: choices[name] });
  const triggers = [...new Set([...Object.keys(running.triggers), choices.trigger].filter(Boolean))];
  const filters = form("card.searching", find,
    field("Trigger", select({ name: "trigger", onchange: submit }, [["", "all"], ...triggers], choices.trigger)),
    field("Topic", input({ name: "topic", class: "mono", placeholder: "plant/+/telemetry", value: choices.topic })),
    field("Text", input({ name: "text", placeholder: "topic or payload", value: choices.text })),
    field("Outcome", select({ name: "outcome", onchange: submit }, outcomes, choices.outcome)),
    field("From", time("from")), field("Until", time("until")), h("button.primary", "Search"));
  const compare = async () => {
    choose();
    const diffs = await call("POST", "/history/diff", { trigger: choices.trigger, ...range() });
    dialog("The config on disk, against the one that runs", differences(diffs), { wide: true });
  };
  const replayIt = () => {
    choose();
    askToReplay(running, choices.trigger, range(), (trigger) => {
      filters.elements.trigger.value = trigger;
      return find();
    });
  };
  fill(main, heading("History", button("Compare with the config on disk", compare), triggers.length > 0 && button("Replay…", replayIt)),
    filters, replay, h("section.card", list));
  await load("");
  await keep(async () => patch(replay, Object.hasOwn(running.triggers, choices.trigger) && await progress(choices.trigger)));
}

/** @param {Call} c @param {string} id that of the page */
function callFacts(c, id) {
  const tone = (/** @type {string} */ state) => (state === "dead" ? "bad" : state === "delivered" ? "good" : "warn");
  return facts([
    ["Call", c.id === id ? c.id : h("a", { href: url`#/history?id=${c.id}` }, c.id)], ["Made", clock(c.time)],
    ["Result of", !!c.members && [plural(c.members, "message"), " ", c.amends && badge("warn", "replaces the earlier result")]],
    ["Value", h("code.wrap", json(c.value))],
    ...c.deliveries.map((d) => /** @type {[string, import("./dom.js").Child]} */ ([d.service, [badge(tone(d.state), d.state), " ", d.error]])),
  ]);
}

/** Shows one message with its calls, or one call with its messages. @param {import("./app.js").Visit} visit @param {string} id */
async function messagePage({ main, keep }, id) {
  await keep(async () => {
    /** @type {Recorded & {calls: Call[], messages?: Recorded[], test?: string}} */
    const way = await get(url`/history/message?id=${id}`);
    const isMessage = way.id === id;
    const trigger = h("a", { href: `#/overview/${way.trigger}` }, way.trigger);
    patch(main,
      heading([h("a.muted", { href: url`#/history?trigger=${way.trigger}` }, "History /"), id],
        isMessage && !way.size && button("Try it", () => tryWith(way.trigger, way, id), "primary")),
      h("div.split.even",
        isMessage ? card("The message", h("div.body.stack", messageFacts(way, [["Arrived", clock(way.time)], ["Trigger", trigger]]))) :
          card(`Its messages (${count(way.messages?.length ?? 0)})`, messageTable(way.messages ?? [])),
        h("div.stack",
          card(["What became of it", isMessage && [outcome(way)].flat()[0]], h("div.body.stack", way.error && notice("bad", way.error),
            way.calls.map((c) => callFacts(c, id)), way.calls.length === 0 && h("p.muted", way.outcome === "waiting" ? "It is in the backlog." : "It has led to no call."))),
          way.test && card(["As a test", h("small", "alone, by the running config")], h("div.body", yaml(way.test)), copy(way.test)))));
    return 3000;
  });
}
