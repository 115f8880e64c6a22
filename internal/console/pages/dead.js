// Dead letters: filter, inspect, replay and purge.

import { call, get } from "./api.js";
import { remember } from "./current.js";
import { fill, h, patch } from "./dom.js";
import { clock, count, json, payload, plural, sentence, shorten } from "./format.js";
import { watch } from "./live.js";
import { listing } from "./paging.js";
import {
  act, badge, button, card, confirmed, dialog, empty, field, form, heading, input, messageFacts, notice, options, select, table, toast, valuesOf,
} from "./parts.js";
import { tryWith } from "./try.js";

/** @typedef {{id: number, trigger: string, service: string, time: string, topic: string, error: string, excerpt: import("./format.js").Payload}} Letter */
/** @typedef {{trigger: string, service: string, delivered: number, rejected: number, waiting: number}} Outcome */
/** @typedef {{replayed: number, failed: number, outcomes?: Outcome[], refused?: string[]}} Replayed */

const pageSize = 50;
const searchLabel = "Text in the error, topic or payload";

/** @param {import("./app.js").Visit} visit */
export async function deadPage({ main, signal, query, keep }) {
  /** @type {Record<string, import("./live.js").Trigger>} */
  let triggers = {};
  /** @param {Record<string, string|null>} choices @returns {Record<string, string>} */
  const given = (choices) => Object.fromEntries(Object.entries(choices).flatMap(([key, v]) => (v ? [[key, v]] : [])));
  /** The filter that the list shows, which is what the buttons for all act on. */
  let filter = given({ trigger: query.get("trigger"), service: query.get("service"), text: query.get("text") });
  const narrowed = () => Object.keys(filter).length > 0;
  const list = listing((after) => `/dead?${new URLSearchParams({ ...filter, after: after || "0", limit: String(pageSize) })}`, rows);
  const report = h("div.stack", { role: "status" });

  /** @param {Letter[]} letters */
  function rows(letters) {
    for (const [b, verb] of [[replayAll, "Replay"], [purgeAll, "Purge"]]) {
      [b.disabled, b.textContent] = [letters.length === 0, `${verb} ${narrowed() ? "all that match" : "all"}`];
    }
    if (letters.length > 0) return letterTable(letters, inspect);
    return narrowed() ? empty("No dead letter matches") :
      empty("There are no dead letters", "A message that a trigger fails on, or that a service rejects, is kept here until you replay or purge it.");
  }

  /** @param {Record<string, unknown>} picked */
  async function replay(picked) {
    fill(report, replayReport(await call("POST", "/dead/replay", { ...picked, wait: true }), () => fill(report)));
    scrollTo(0, 0);
  }
  /** @param {Record<string, unknown>} picked @param {string} what */
  const purge = (picked, what) => confirmed(`Purge ${what}?`, "What is purged is gone for good. Letters that come from now on stay.", "Purge",
    async () => toast(`Purged ${plural((await call("POST", "/dead/purge", picked)).purged, "dead letter")}`));

  /** Offers the services that all of some triggers call, if there is a choice. @param {string[]} names */
  function destination(names) {
    const called = names.map((name) => Object.keys(triggers[name]?.services ?? {}));
    const common = (called[0] ?? []).filter((service) => called.every((some) => some.includes(service)));
    return common.length > 0 && field("Replay to", select({ name: "to" }, [["", "Where it was meant to go"], ...common.map((s) => [s, `Only ${s}`])]));
  }

  /** @param {Letter} letter */
  async function inspect({ id }) {
    const l = await get(`/dead/${json(id)}`);
    const purgeIt = () => {
      box.close();
      purge({ id }, "this dead letter");
    };
    const box = dialog(`Dead letter ${json(id)}`, [
      notice("bad", l.error),
      messageFacts(l.message, [["Time", clock(l.time)], ["Trigger", l.trigger], ["Service", l.service], ["Call", l.call && h("code", l.call)]]),
      "value" in l && [h("h3", "The call's value"), h("pre", shorten(json(l.value), 16384))], destination([l.trigger]),
    ], {
      submit: "Replay", wide: true, work: ({ to }) => replay({ id, to }),
      more: [button("Purge", purgeIt), !l.message.size && button("Try it", () => tryWith(l.trigger, l.message, l.history))],
    });
  }

  /**
   * Counts the letters that match now, so that a dialog can name their number, and its work takes no others.
   * @param {(picked: Record<string, unknown>, what: string, triggers: string[]) => unknown} ask
   */
  const counted = (ask) => async () => {
    const selection = narrowed() ? filter : { all: true };
    const which = [filter.trigger && `of trigger ${filter.trigger}`, filter.service && `for service ${filter.service}`, filter.text && `with “${filter.text}”`];
    const found = await call("POST", "/dead/count", selection);
    if (found.count === 0) return toast("No dead letter matches any more", "idle");
    if (!signal.aborted) ask({ ...selection, cutoff: found.cutoff }, [plural(found.count, "dead letter"), ...which].filter(Boolean).join(" "), found.triggers);
  };
  const purgeAll = button("Purge all", counted(purge));
  const replayAll = button("Replay all", counted((picked, what, names) => dialog(`Replay ${what}?`,
    [h("p", "Each one, shown here or not, passes through the running config again."), destination(names)],
    { submit: "Replay", work: ({ to }) => replay({ ...picked, to }) })));

  const narrow = () => {
    filter = given(valuesOf(filters));
    remember(filter);
    return list.restart();
  };
  const onchange = act(narrow);
  const triggerChoice = select({ name: "trigger", "aria-label": "Trigger", onchange }, []);
  const serviceChoice = select({ name: "service", "aria-label": "Service", onchange }, []);
  const filters = form("filters.letters", narrow, triggerChoice, serviceChoice,
    input({ name: "text", type: "search", value: filter.text, placeholder: searchLabel, "aria-label": searchLabel, onchange }), h("button", "Search"));
  watch(signal, (status) => {
    triggers = status.triggers;
    // The chosen name stays on offer though the config lacks it, or the choice would seem to be "all".
    /** @param {string} all @param {string[]} names @param {string} [chosen] */
    const offer = (all, names, chosen) => options([["", all], ...new Set([...names, ...(chosen ? [chosen] : [])])], chosen ?? "");
    patch(triggerChoice, offer("All triggers", Object.keys(triggers), filter.trigger));
    patch(serviceChoice, offer("All services", Object.keys(status.services), filter.service));
  });
  await keep(list.load);
  fill(main, heading("Dead letters", replayAll, purgeAll), report, filters, h("section.card", list.element));
}

/** @param {Letter[]} letters @param {(letter: Letter) => unknown} inspect */
function letterTable(letters, inspect) {
  return table(["Time", "Trigger.plain", "Message and error.fill.cut", ".number"], letters.map((l) => ({
    key: json(l.id),
    cells: [
      h("span.muted", clock(l.time)),
      [h("a", { href: `#/overview/${l.trigger}` }, l.trigger), l.service && h("span.under.muted", `→ ${l.service}`)],
      [h("code.under.muted", shorten(l.topic, 200)), h("code.line", payload(l.excerpt)), h("span.under", shorten(l.error, 300))],
      button("Inspect", () => inspect(l), "small"),
    ],
  })));
}

/** Says what came of a replay. It is green only if all went through. @param {Replayed} result @param {() => void} dismiss */
function replayReport({ replayed, failed, outcomes = [], refused = [] }, dismiss) {
  const sum = (/** @type {"delivered"|"rejected"|"waiting"} */ key) => outcomes.reduce((n, o) => n + o[key], 0);
  const [delivered, rejected, waiting] = [sum("delivered"), sum("rejected"), sum("waiting")];
  const verdicts = [
    delivered > 0 && badge("good", `${count(delivered)} delivered`), waiting > 0 && badge("warn", `${count(waiting)} waiting`),
    failed + rejected > 0 && badge("bad", `${count(failed + rejected)} failed again`), refused.length > 0 && badge("warn", "some not replayed"),
  ];
  const rows = outcomes.map((o) => ({
    key: `${o.trigger} ${o.service}`,
    cells: [h("a", { href: `#/overview/${o.trigger}` }, o.trigger), o.service, count(o.delivered), count(o.waiting), count(o.rejected)],
  }));
  return card(["Replay", verdicts], [
    h("div.body.stack",
      h("p", `${plural(replayed, "dead letter")} passed the trigger${replayed > 0 && rows.length === 0 ? ", which made no call" : ""}.`,
        failed > 0 && ` The trigger failed again on ${count(failed)}.`, failed + rejected > 0 && " What failed again is kept under a new id.",
        waiting > 0 && " The trigger's page shows how the waiting calls go on."),
      refused.map((why) => notice("warn", `Not replayed: ${sentence(why)}`))),
    rows.length > 0 && table(["Trigger", "Service.fill", "Delivered.number", "Waiting.number", "Rejected again.number"], rows),
  ], button("Dismiss", dismiss, "small"));
}
