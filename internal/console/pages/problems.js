// What needs attention: things that do not work now, and losses that nobody has dismissed yet.

import { h } from "./dom.js";
import { brief, plural, sentence } from "./format.js";
import { lacking, refresh, rejecting } from "./live.js";
import { button, card } from "./parts.js";

/** @typedef {import("./live.js").Status} Status */
/**
 * @typedef {{tone: import("./parts.js").Tone, kind: string, name: string, why: string, href?: string,
 *   dismiss?: () => unknown}} Problem
 */

const shown = 6;
const mostListed = 200;
const dismissedKey = `dismissed at ${location.pathname}`;

/** The pages that show each kind of element. @type {Record<string, string|undefined>} */
const pages = { config: "#/edit", table: "#/points", server: "#/points", point: "#/points", topic: "#/points", pipeline: "#/points", sparkplug: "#/points" };

/**
 * Lists the messages and calls that are gone. Their counts never fall, so each is listed until it is dismissed
 * in this browser, and again when it changes.
 * @param {Status} status @returns {Problem[]}
 */
export function lossesOf({ connections, triggers, events_dropped }) {
  /** @type {Record<string, number>} */
  const dismissed = JSON.parse(localStorage.getItem(dismissedKey) ?? "{}");
  /** @type {Problem[]} */
  const losses = [];
  /** @param {string} kind @param {string} name @param {string} what @param {number|undefined} n @param {(n: number) => string} why */
  const add = (kind, name, what, n, why) => {
    const key = `${kind} ${name} ${what}`;
    if (!n || dismissed[key] === n) return;
    const dismiss = () => {
      localStorage.setItem(dismissedKey, JSON.stringify({ ...dismissed, [key]: n }));
      return refresh();
    };
    losses.push({ tone: "warn", kind, name, why: why(n), href: kind === "trigger" ? `#/overview/${name}` : undefined, dismiss });
  };
  for (const [name, c] of Object.entries(connections)) {
    add("connection", name, "dropped", c.broker?.dropped, (n) =>
      `the broker has dropped ${plural(n, "message")} that did not fit a subscriber's queue or its largest packet`);
    add("connection", name, "passed over", c.passed_over, (n) =>
      `${plural(n, "message")} could not be stored, and the broker will not send ${n === 1 ? "it" : "them"} again`);
  }
  for (const [name, t] of Object.entries(triggers)) {
    add("trigger", name, "sessions", t.sessions_lost, (n) =>
      `the broker has lost its session ${plural(n, "time")}, so messages may be missing; turn on the broker's persistence`);
    add("trigger", name, "events", events_dropped?.[name], (n) => `its backlog was full, so it has missed ${plural(n, "event")}`);
    for (const [service, d] of Object.entries(t.services)) {
      add("trigger", name, `discarded for ${service}`, d.discarded, (n) =>
        `its backlog was full, so it has discarded ${plural(n, "call")} for service ${service}`);
    }
  }
  return losses;
}

/** Lists all that needs attention, causes before their effects. @param {Status} status @returns {Problem[]} */
export function problemsOf(status) {
  /** @type {Problem[]} */
  const problems = [];
  /** @param {string} kind @param {Record<string, import("./live.js").Health>|undefined} elements @param {Problem["tone"]} tone */
  const failing = (kind, elements, tone) => {
    for (const [name, e] of Object.entries(elements ?? {})) {
      if (!e.state && e.error) problems.push({ tone, kind, name, why: e.error, href: pages[kind] });
    }
  };
  failing("config", { reload: { ...status.config, error: `it was refused, and the old config still runs:\n${status.config.error}` } }, "bad");
  failing("store", { "data directory": status.store }, "bad");
  failing("cluster", status.cluster && { NATS: status.cluster }, "bad");
  failing("node", status.cluster?.nodes, "bad");
  failing("connection", status.connections, "bad");
  failing("service", status.services, "bad");
  for (const name of Object.keys(status.services)) {
    const why = rejecting(status, name);
    if (why) problems.push({ tone: "warn", kind: "service", name, why, href: `#/dead?service=${name}` });
  }
  // The other kinds, such as tables and servers, show as Sluice lists them.
  const handled = ["config", "store", "cluster", "node", "connection", "service", "trigger", "point", "topic", "pipeline"];
  for (const p of status.problems.filter((p) => !handled.includes(p.kind))) {
    problems.push({ tone: p.blocking ? "bad" : "warn", kind: p.kind, name: p.name ?? "", why: p.error, href: pages[p.kind] });
  }
  // A trigger that only repeats what its connection or the cluster says is not a problem of its own.
  const said = new Set(problems.map((p) => p.why));
  for (const [name, t] of Object.entries(status.triggers)) {
    /** @param {Problem["tone"]} tone @param {string|false|undefined} why */
    const add = (tone, why, href = `#/overview/${name}`) => why && problems.push({ tone, kind: "trigger", name, why, href });
    add(t.mode === "enabled" ? "bad" : "warn", t.mode !== "disabled" && !said.has(t.error) && t.error);
    add("warn", !Object.values(t.services).some((d) => d.error) && t.notice);
    add("warn", lacking(t));
    add("warn", t.dead > 0 && `it has ${plural(t.dead, "dead letter")}; fix the cause and replay, or purge`, `#/dead?trigger=${name}`);
  }
  problems.push(...lossesOf(status));
  failing("point", status.points, "warn");
  failing("topic", status.topics, "warn");
  failing("pipeline", status.pipelines, "warn");
  return problems.sort((a, b) => Number(a.tone === "warn") - Number(b.tone === "warn"));
}

/** @param {Problem} p */
export const reason = (p) => h("span.handed", h("span.why", sentence(p.why)), p.dismiss && button("Dismiss", p.dismiss, "small"));

/** @param {Problem[]} problems */
export function attention(problems) {
  const list = (/** @type {Problem[]} */ some) => h("ul.problems", some.map((p) =>
    h(`li.${p.tone}`, h("span", h("span.muted", `${p.kind} `), h(p.href ? "a" : "strong", { href: p.href }, p.name)), reason(p))));
  const rest = problems.slice(shown);
  return card("Needs attention", [list(problems.slice(0, shown)),
    rest.length > 0 && h("details.foot", h("summary", `${brief(rest.length)} more`), list(rest.slice(0, mostListed)))]);
}
