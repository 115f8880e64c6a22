// The overview: totals, what needs attention, the flow, and the cluster.

import { fill, h, patch } from "./dom.js";
import { flow } from "./flow.js";
import { brief, bytes, plural, rate, sentence } from "./format.js";
import { deadLetters, lacking, rateOf, watch } from "./live.js";
import { badge, card, empty, figures, heading, table, yaml } from "./parts.js";

/** @typedef {import("./live.js").Status} Status */
/** @typedef {{tone: import("./parts.js").Tone, kind: string, name: string, why: string, href?: string}} Problem */

const problemsShown = 6;
const leasesShown = 40;
const example = `broker: {listen: ["mqtt://127.0.0.1:1883"]}
triggers:
  hot:
    topic: plant/+/telemetry
    decode: json
    where: value.temp > 20
    service: screen
services:
  screen: {log: {}}`;

/** @param {import("./app.js").Visit} visit */
export function overviewPage({ main, signal, session }) {
  const [verdict, top, members] = [h("span"), h("div.stack"), h("div.stack")];
  const diagram = flow(signal);
  const start = h("section.card", empty("There are no triggers yet",
    h("p", "A trigger takes messages from a topic, and calls a service with them. Put one in the config, then run ", h("code", "sluice reload"), "."),
    yaml(example), session.edit && h("a.button.primary", { href: "#/edit?add" }, "Add a trigger")));
  start.hidden = diagram.element.hidden = true;
  fill(main, heading(["Overview", verdict], session.edit && h("a.button", { href: "#/edit?add" }, "Add a trigger")), top, start, members, diagram.element);
  watch(signal, (status) => {
    const problems = problemsOf(status);
    const any = Object.keys(status.triggers).length > 0;
    [start.hidden, diagram.element.hidden] = [any, !any];
    patch(verdict, problems.length > 0 ? badge(problems[0].tone, plural(problems.length, "problem")) : any && badge("good", "All is well"));
    patch(top, any && totals(status), problems.length > 0 && attention(problems));
    patch(members, status.cluster && nodes(status.cluster, status.node));
    diagram.show(status);
  });
}

/** @param {Status} status */
function totals(status) {
  const { triggers, services, store } = status;
  /** @type {<T>(elements: Record<string, T>, of: (e: T, name: string) => number) => number} */
  const sum = (elements, of) => Object.entries(elements).reduce((n, [name, e]) => n + of(e, name), 0);
  const dead = deadLetters(status);
  return figures([
    ["Received", rate(sum(triggers, (_, name) => rateOf("received", name)))],
    ["Delivered", rate(sum(services, (_, name) => rateOf("delivered", name)))],
    ["Backlog", brief(sum(triggers, (t) => t.backlog))],
    ["Calls waiting", brief(sum(services, (s) => s.pending))],
    ["Dead letters", brief(dead), dead > 0 && "warn"],
    [`Disk, of ${bytes(store.limit_bytes)}`, bytes(store.used_bytes), store.used_bytes > 0.9 * store.limit_bytes && "bad"],
  ]);
}

/** Lists what does not work, causes before their effects. @param {Status} status @returns {Problem[]} */
function problemsOf(status) {
  /** @type {Problem[]} */
  const problems = [];
  /** @param {string} kind @param {Record<string, import("./live.js").Health>|undefined} elements @param {Problem["tone"]} tone @param {string} [href] */
  const failing = (kind, elements, tone, href) => {
    for (const [name, e] of Object.entries(elements ?? {})) if (!e.state && e.error) problems.push({ tone, kind, name, why: e.error, href });
  };
  failing("config", { reload: { ...status.config, error: `it was refused, and the old config still runs:\n${status.config.error}` } }, "bad", "#/edit");
  failing("store", { "data directory": status.store }, "bad");
  failing("cluster", status.cluster && { NATS: status.cluster }, "bad");
  failing("node", status.cluster?.nodes, "bad");
  failing("connection", status.connections, "bad");
  failing("service", status.services, "bad");
  for (const [name, s] of Object.entries(status.services)) {
    if (s.state && s.notice) problems.push({ tone: "warn", kind: "service", name, why: s.notice, href: `#/dead?service=${name}` });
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
  failing("point", status.points, "warn", "#/points");
  failing("topic", status.topics, "warn", "#/points");
  failing("pipeline", status.pipelines, "warn", "#/points");
  // Any other kind of element shows as the server lists it.
  const kinds = ["config", "store", "cluster", "node", "connection", "service", "trigger", "point", "topic", "pipeline"];
  for (const p of status.problems.filter((p) => !kinds.includes(p.kind))) {
    problems.push({ tone: p.blocking ? "bad" : "warn", kind: p.kind, name: p.name ?? "", why: p.error });
  }
  return problems.sort((a, b) => Number(a.tone === "warn") - Number(b.tone === "warn"));
}

/** @param {Problem[]} problems */
function attention(problems) {
  const list = (some) => h("ul.problems", some.map((p) =>
    h(`li.${p.tone}`, h("span", h("span.muted", `${p.kind} `), h(p.href ? "a" : "strong", { href: p.href }, p.name)), h("span.why", sentence(p.why)))));
  const rest = problems.slice(problemsShown);
  return card("Needs attention", [list(problems.slice(0, problemsShown)),
    rest.length > 0 && h("details.foot", h("summary", `${brief(rest.length)} more`), list(rest.slice(0, 200)))]);
}

/** @param {import("./live.js").Cluster} cluster @param {string} own */
function nodes(cluster, own) {
  return card("Cluster", table(["Node", "State", "Holds.fill"], Object.entries(cluster.nodes).map(([name, n]) => ({
    key: name,
    cells: [
      [h("strong", name), name === own && h("span.muted", " (this one)")],
      n.state ? badge("good", "live") : badge("bad", !n.live ? "gone" : n.config_differs ? "other config" : "failing"),
      h("div.chips", n.holds.slice(0, leasesShown).map((lease) => h("code", lease === "plant" ? "points and topics" : lease)),
        n.holds.length > leasesShown && `and ${n.holds.length - leasesShown} more`, n.holds.length === 0 && h("span.muted", "nothing")),
    ],
  }))));
}
