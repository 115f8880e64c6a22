// The explorer: a live tree of a connection's topics, and publishing.

import { base, call, url } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { ago, brief, count, payload, plural, sentence } from "./format.js";
import { status } from "./live.js";
import { button, card, empty, field, form, heading, input, messageFacts, notice, select, toast } from "./parts.js";

/** @typedef {{path: string, levels: Map<string, Branch>, count: number, open: boolean, message?: import("./format.js").Message, time?: number}} Branch */

const mostBranches = 20000;
const mostRows = 300;
// A stream beats each second.
const silence = 20000;

/** @param {string} path @returns {Branch} */
const branch = (path) => ({ path, levels: new Map(), count: 0, open: true });

/** @param {import("./app.js").Visit} visit */
export async function explorerPage({ main, signal }) {
  const { connections } = await status();
  const names = Object.keys(connections);
  if (names.length === 0) return fill(main, heading("Explorer"), h("section.card", empty("There is no connection to explore", "Add a broker or a connection to the config first.")));

  const connection = select({ "aria-label": "Connection", onchange: () => stream && listen() }, names, names.find((name) => connections[name].state));
  const filter = input({ class: "mono", value: "#", required: true, "aria-label": "Topic filter" });
  const topic = input({ name: "topic", class: "mono", required: true });
  const [tree, notes, detail, total, stopper] = [h("div"), h("div.stack"), h("div.stack"), h("small"), button("Stop", stop)];
  const messages = () => url`/connections/${connection.value}/messages`;
  /** @type {EventSource|undefined} */
  let stream;
  /** @type {Branch|undefined} */
  let chosen;
  let [root, branches, skipped, failure] = [branch(""), 0, 0, ""];
  let heard = 0;

  function stop() {
    stream?.close();
    stream = undefined;
    draw();
  }

  /** @param {string} why */
  function fail(why) {
    failure = why;
    stop();
  }

  function listen() {
    stream?.close();
    [root, branches, skipped, failure, chosen] = [branch(""), 0, 0, "", undefined];
    heard = Date.now();
    stream = new EventSource(base + messages() + url`?sample=true&filter=${filter.value.trim()}`);
    stream.onmessage = (e) => add(JSON.parse(e.data));
    stream.addEventListener("skipped", (e) => ([skipped, heard] = [JSON.parse(e.data).count, Date.now()]));
    stream.addEventListener("failure", (e) => fail(JSON.parse(e.data).error));
    stream.onerror = () => fail("the stream has ended; check that Sluice runs, and that + and # in the filter each stand for a whole level");
    draw();
  }

  /** @param {import("./format.js").Message} message */
  function add(message) {
    let at = root;
    root.count++;
    for (const level of message.topic.split("/", 64)) {
      let next = at.levels.get(level);
      if (!next) {
        if (++branches > mostBranches) return;
        at.levels.set(level, (next = branch(at === root ? level : `${at.path}/${level}`)));
      }
      at = next;
      at.count++;
    }
    // Its QoS is that of this subscription, and says nothing of the publisher's.
    [at.message, at.time] = [{ ...message, qos: undefined }, Date.now()];
  }

  /** @param {Branch} parent @param {{rows: number}} budget @returns {HTMLElement} */
  function rows(parent, budget) {
    return h("ul", [...parent.levels].sort(([a], [b]) => (a < b ? -1 : 1)).map(([level, b]) => {
      if (--budget.rows < 0) return null;
      const pick = () => {
        if (b.message && chosen !== b) [chosen, topic.value] = [b, b.path];
        else b.open = !b.open;
        draw();
      };
      return h("li", { "data-key": b.path },
        h("button", { onclick: pick, "aria-expanded": b.levels.size > 0 && String(b.open), "aria-current": b === chosen && "true" },
          h("strong", level || "(empty)"), h("code.line", b.message && payload(b.message).slice(0, 200)), h("small", brief(b.count))),
        b.open && b.levels.size > 0 && rows(b, budget));
    }));
  }

  function draw() {
    const budget = { rows: mostRows };
    stopper.disabled = !stream;
    patch(total, root.count > 0 && plural(root.count, "message"));
    const waiting = stream ? empty("Listening…", "Retained messages and new ones show here.") : empty("See what a broker carries", "Choose a filter, and press Listen.");
    patch(tree, root.count > 0 ? h("div.tree", rows(root, budget)) : waiting, budget.rows < 0 && h("p.foot", "More topics are not shown. Fold a branch, or narrow the filter."));
    patch(notes, failure && notice("bad", sentence(failure)),
      skipped > 0 && notice("warn", `Messages come too fast to show all, and ${count(skipped)} were left out. Narrow the filter to see each.`),
      branches > mostBranches && notice("warn", "There are too many topics to keep, so new ones are left out. Narrow the filter."));
    patch(detail, chosen?.message && card(["Last message", h("small", ago(chosen.time))], h("div.body.stack", messageFacts(chosen.message))));
  }

  const publish = async (m) => {
    await call("POST", messages(), { topic: m.topic, payload: m.payload, qos: Number(m.qos), retained: "retained" in m });
    toast("Published");
  };
  fill(main, heading("Explorer"), form("filters", listen, connection, filter, h("button.primary", "Listen"), stopper), notes,
    h("div.split.aside", card(["Topics", total], tree), h("div.stack", detail,
      card("Publish", form("body.stack", publish, field("Topic", topic), field("Payload", input({ name: "payload", rows: 4 }, "textarea")), h("output"),
        h("div.actions", h("label.check", h("input", { type: "checkbox", name: "retained" }), "Retain"),
          select({ name: "qos", "aria-label": "QoS" }, ["0", "1", "2"].map((q) => [q, `QoS ${q}`]), "1"), h("button", "Publish")))))));
  signal.addEventListener("abort", stop);
  const drawing = setInterval(() => {
    if (stream && Date.now() - heard > silence) fail("the stream has fallen silent; check that Sluice runs, and listen again");
    else if (!document.hidden) draw();
  }, 400);
  signal.addEventListener("abort", () => clearInterval(drawing));
  draw();
}
