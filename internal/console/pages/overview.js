// The overview: totals, what needs attention, the flow, and the cluster.

import { fill, h, patch } from "./dom.js";
import { flow } from "./flow.js";
import { brief, bytes, plural, rate } from "./format.js";
import { deadLetters, rateOf, watch } from "./live.js";
import { badge, card, empty, figures, heading, table, yaml } from "./parts.js";
import { attention, problemsOf } from "./problems.js";

/** @typedef {import("./live.js").Status} Status */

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
    yaml(example), session.edit && h("a.button.primary", { href: "#/edit/trigger" }, "Make a trigger")));
  start.hidden = diagram.element.hidden = true;
  fill(main, heading(["Overview", verdict], session.edit && h("a.button", { href: "#/edit/trigger" }, "Make a trigger")), top, start, members, diagram.element);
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
    ["Not yet evaluated", brief(sum(triggers, (t) => t.backlog))],
    ["Calls waiting", brief(sum(services, (s) => s.pending))],
    ["Dead letters", brief(dead), dead > 0 && "warn"],
    [`Disk, of ${bytes(store.limit_bytes)}`, bytes(store.used_bytes), store.used_bytes > 0.9 * store.limit_bytes && "bad"],
    ["History on disk", bytes(store.history_bytes)],
  ]);
}

/** @param {import("./live.js").Cluster} cluster @param {string} own */
function nodes(cluster, own) {
  return card("Cluster", table(["Node", "State.plain", "Holds.fill"], Object.entries(cluster.nodes).map(([name, n]) => ({
    key: name,
    cells: [
      [h("strong", name), name === own && h("span.muted", " (this one)")],
      n.state ? badge("good", "live") : badge("bad", !n.live ? "gone" : n.config_differs ? "other config" : "failing"),
      h("div.chips", n.holds.slice(0, leasesShown).map((lease) => h("code", lease === "plant" ? "points and topics" : lease)),
        n.holds.length > leasesShown && `and ${n.holds.length - leasesShown} more`, n.holds.length === 0 && h("span.muted", "nothing")),
    ],
  }))));
}
