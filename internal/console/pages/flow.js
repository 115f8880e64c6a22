// The diagram from connections through triggers to services. CSS lays the boxes out, and the lines follow them.

import { h, patch, svg } from "./dom.js";
import { brief, byName, plural, rate } from "./format.js";
import { rateOf, rejecting, toneOf } from "./live.js";
import { pager } from "./paging.js";
import { card, search } from "./parts.js";

/** @typedef {import("./live.js").Status} Status */

const triggersShown = 12;
const urgency = { bad: 0, warn: 1, good: 2, idle: 3 };

/** @param {AbortSignal} signal @returns {{element: HTMLElement, show: (status: Status) => void}} */
export function flow(signal) {
  const [lines, columns, foot] = [svg("svg", { "aria-hidden": "true" }), h("div.columns"), h("div")];
  /** @type {{from: string, to: string, look: string}[]} */
  let edges = [];
  let filter = "";
  /** @type {Status} */
  let last;
  const paged = pager(triggersShown, () => show(last));

  function draw() {
    const frame = columns.getBoundingClientRect();
    const boxes = new Map([...columns.querySelectorAll("[data-key]")].map((box) => [box.dataset.key, box.getBoundingClientRect()]));
    patch(lines, edges.filter((e) => boxes.has(e.from) && boxes.has(e.to)).map(({ from, to, look }) => {
      const [a, b] = [boxes.get(from), boxes.get(to)];
      const [x1, y1, x2, y2] = [a.right - frame.x, a.y + a.height / 2 - frame.y, b.x - frame.x, b.y + b.height / 2 - frame.y];
      return svg(`path.${look}`, { d: `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}` });
    }));
  }

  /** @param {Status} status */
  function show(status) {
    last = status;
    const matching = byName(status.triggers).filter(([name, t]) =>
      [name, t.connection, ...t.topics, ...Object.keys(t.services)].some((text) => text.toLowerCase().includes(filter)));
    if (matching.length > triggersShown) matching.sort(([, a], [, b]) => urgency[toneOf(a)] - urgency[toneOf(b)]);
    const [triggers, turner] = paged(matching, filter);
    triggers.sort(([, a], [, b]) => Number(a.topics.length === 0) - Number(b.topics.length === 0) || originOf(a).localeCompare(originOf(b)));
    // Each column is in the order of its triggers, so that few lines cross. What no trigger uses comes last.
    const whole = triggers.length === Object.keys(status.triggers).length;
    const column = (used, all) => [...new Set([...used, ...(whole ? Object.keys(all).slice(0, triggersShown) : [])])];
    const sources = column(triggers.filter(([, t]) => t.topics.length > 0).map(([, t]) => originOf(t)), status.connections);
    const services = column(triggers.flatMap(([, t]) => Object.keys(t.services)), status.services).filter((name) => Object.hasOwn(status.services, name));
    const look = (works, moving) => (!works ? "broken" : moving > 0 ? "moving" : "");
    edges = triggers.filter(([, t]) => t.topics.length > 0).flatMap(([name, t]) => [
      { from: `connection ${originOf(t)}`, to: `trigger ${name}`, look: look(toneOf(t) !== "bad", rateOf("received", name)) },
      ...Object.entries(t.services).map(([service, d]) => ({ from: `trigger ${name}`, to: `service ${service}`, look: look(d.state, rateOf("calls", name)) })),
    ]);
    patch(columns,
      h("div", h("h3", "Connections"), h("div", sources.map((name) => source(name, status.connections[name])))),
      h("div", h("h3", "Triggers"), h("div", triggers.map(([name, t]) => trigger(name, t)), triggers.length === 0 && h("p.muted", "No trigger matches."))),
      h("div", h("h3", "Services"), h("div", services.map((name) => service(name, status.services[name], rejecting(status, name))))));
    patch(foot, turner);
    draw();
  }

  const resized = new ResizeObserver(draw);
  resized.observe(columns);
  signal.addEventListener("abort", () => resized.disconnect());
  const narrow = (text) => {
    filter = text.toLowerCase();
    show(last);
  };
  return { element: card("Flow", [h("div.flow", lines, columns), foot], search("Filter by name or topic", narrow)), show };
}

/** @param {{kind: string, name: string, tone: string, figure?: string, detail: string, route?: string|false, tags?: import("./dom.js").Child, error?: string, href?: string}} b */
function box({ kind, name, tone, figure, detail, route, tags, error, href }) {
  return h(`${href ? "a" : "div"}.box.${tone}`, { "data-key": `${kind} ${name}`, href, title: error || null },
    h("span.top", h("strong", name), h("span.figure", figure)), h("span.bottom", h("span.detail", detail), tags),
    route && h("span.detail.route", route));
}

/** One message, or less than a second's work, is only passing through, and its tag would flicker. @param {number} waiting @param {number} perSecond */
const behind = (waiting, perSecond) => waiting > Math.max(1, perSecond);

/** @param {number} n @param {string} word @param {string} [tone] */
const tag = (n, word, tone = "") => n > 0 && h(`span.tag.${tone}`, `${brief(n)} ${word}`);

/** The boxes of the inputs that need no connection. */
const inputs = new Map([["events", "of points, topics and devices"], ["webhooks", "HTTP requests"], ["schedules", "set times"]]);

/** The name of the box that a trigger's messages come from. @param {import("./live.js").Trigger} t */
const originOf = (t) => t.connection || `${t.input}s`;

/** @param {string} name @param {import("./live.js").Connection|undefined} c */
function source(name, c) {
  const input = inputs.get(name);
  if (!c) return box({ kind: "connection", name, tone: input ? "good" : "idle", detail: input ?? "not in the config" });
  if (c.notice && !c.sessions) return box({ kind: "connection", name, tone: "idle", figure: "unused", detail: c.url, error: c.notice });
  const figure = !c.state ? "down" : c.broker ? plural(c.broker.connections, "client") : "connected";
  return box({ kind: "connection", name, tone: c.state ? "good" : "bad", figure, detail: c.url, error: c.error || c.notice });
}

/** @param {string} name @param {import("./live.js").Trigger} t */
function trigger(name, t) {
  return box({
    kind: "trigger", name, tone: toneOf(t), detail: t.topics.join(", ") || "not subscribed", error: t.error, href: `#/overview/${name}`,
    route: t.topics.length > 0 && `${originOf(t)} → ${Object.keys(t.services).join(", ")}`,
    figure: t.mode !== "enabled" ? t.mode : t.state ? rate(rateOf("received", name)) : "down",
    tags: [behind(t.backlog, rateOf("received", name)) && tag(t.backlog, "not yet evaluated"), tag(t.buffered, "buffered"), tag(t.dead, "dead", "warn")],
  });
}

/** @param {string} name @param {import("./live.js").Service} s @param {string} rejection */
function service(name, s, rejection) {
  const perSecond = rateOf("delivered", name);
  const [tone, figure] = !s.state ? ["bad", "failing"] : rejection ? ["warn", "rejecting"] : ["good", rate(perSecond)];
  const tags = (!s.state || behind(s.pending, perSecond)) && tag(s.pending, "waiting", s.state ? "" : "bad");
  return box({ kind: "service", name, tone, figure, detail: s.kind, tags, error: s.error || rejection });
}
