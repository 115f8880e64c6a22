// The explorer: a live tree of a connection's topics, and publishing.

import { base, call, url } from "./api.js";
import { makeTrigger } from "./build.js";
import { fill, h, patch } from "./dom.js";
import { ago, count, plural, sentence } from "./format.js";
import { status } from "./live.js";
import { button, card, empty, field, form, heading, input, messageFacts, notice, search, select, toast } from "./parts.js";
import { TopicTree } from "./topic-tree.js";

/** @typedef {import("./format.js").Message} Message */

// A stream beats each second.
const silence = 10000;
const retryPause = 3000;

/** What is being explored. It outlives a visit to another page, though nothing is heard meanwhile. */
const explored = { connection: "", filter: "#", text: "", listening: false, tree: new TopicTree() };

/** @param {import("./app.js").Visit} visit */
export async function explorerPage({ main, signal }) {
  const { connections } = await status();
  const names = Object.keys(connections);
  if (names.length === 0) {
    return fill(main, heading("Explorer"),
      h("section.card", empty("There is no connection to explore", "Add a broker or a connection to the config first.")));
  }
  if (!names.includes(explored.connection)) {
    const working = names.find((name) => connections[name].state) ?? names[0];
    Object.assign(explored, { connection: working, listening: false, tree: new TopicTree() });
  }

  const connection = select({ "aria-label": "Connection", onchange: () => explored.listening && listen() }, names, explored.connection);
  const filter = input({ name: "filter", class: "mono", value: explored.filter, required: true, "aria-label": "MQTT topic filter" });
  const topic = input({ name: "topic", class: "mono", required: true, value: explored.tree.chosen?.path });
  const finder = search("Find a topic by name", find, explored.text);
  const [tree, notes, total, age] = [h("div"), h("div.stack"), h("small"), h("small")];
  const lastMessage = h("div.body.stack");
  const detail = card(["Last message", age], lastMessage,
    button("Make a trigger", () => shown && makeTrigger(explored.connection, shown), "small.primary"));
  detail.classList.add("last-message");
  const stopper = button("Stop", () => {
    explored.listening = false;
    disconnect();
  });
  /** @type {EventSource|undefined} */
  let stream;
  /** The message that the detail shows. @type {Message|undefined} */
  let shown;
  let [skipped, failure, heard, outdated] = [0, "", 0, true];

  /** @param {string} [why] */
  function disconnect(why = "") {
    stream?.close();
    [stream, failure, heard] = [undefined, why, Date.now()];
    draw();
  }

  function connect() {
    stream?.close();
    heard = Date.now();
    stream = new EventSource(base + url`/connections/${explored.connection}/messages?sample=true&filter=${explored.filter}`);
    stream.onmessage = (e) => {
      explored.tree.add(JSON.parse(e.data));
      [outdated, heard] = [true, Date.now()];
    };
    stream.addEventListener("skipped", (e) => {
      const beat = JSON.parse(e.data);
      [skipped, failure, heard] = [beat.count, beat.error ?? "", Date.now()];
    });
    stream.addEventListener("failure", (e) => disconnect(JSON.parse(e.data).error));
    stream.onerror = () => disconnect("the stream from Sluice has ended");
  }

  function listen() {
    const typed = filter.value.trim();
    const valid = /^((\+|[^+#/]*)\/)*(#|\+|[^+#/]*)$/.test(typed);
    explored.listening = valid;
    if (!valid) return disconnect("in a filter, + stands for one whole level, and # for all the levels at its end");
    if (connection.value !== explored.connection || typed !== explored.filter) explored.tree = new TopicTree();
    [explored.connection, explored.filter, skipped, failure, outdated] = [connection.value, typed, 0, "", true];
    connect();
    draw();
  }

  /** @param {string} text */
  function find(text) {
    [explored.text, outdated] = [text, true];
    if (text && !explored.listening && explored.tree.root.count === 0) listen();
    draw();
  }

  /** @param {import("./topic-tree.js").Branch} [picked] */
  function changed(picked) {
    outdated = true;
    draw();
    if (!picked) return;
    topic.value = picked.path;
    detail.scrollIntoView({ block: "nearest" });
  }

  function nothingYet() {
    if (explored.tree.root.count > 0) return empty("No topic matches", `None of the topics heard so far has “${explored.text}” in its name.`);
    if (!explored.listening) return empty("See what a broker carries", "Choose a filter, and press Listen.");
    if (/[+#]/.test(explored.filter)) return empty("Listening…", "Retained messages and new ones show here.");
    const name = explored.filter;
    return empty("Listening…", "A filter with no + or # takes only the topic of exactly that name.", button("Find it in all topics", () => {
      [finder.value, explored.text, filter.value] = [name, name, "#"];
      listen();
    }));
  }

  function draw() {
    const { root, chosen, full } = explored.tree;
    stopper.disabled = !explored.listening;
    patch(total, root.count > 0 && `${plural(root.topics, "topic")}, ${plural(root.count, "message")}`);
    if (outdated || root.count === 0) patch(tree, (root.count > 0 && explored.tree.view(explored.text, changed)) || nothingYet());
    outdated = false;
    patch(notes, failure && notice("bad", sentence(failure), explored.listening && ". Nothing is heard now. Trying again…"),
      skipped > 0 && notice("warn", `Messages come too fast to show all, and ${count(skipped)} were left out. Narrow the filter to see each.`),
      full && notice("warn", "There are too many topics to keep, so new ones are left out. Narrow the filter."));
    detail.hidden = !chosen;
    patch(age, chosen && ago(chosen.time));
    if (chosen?.message !== shown) showMessage(chosen?.message);
  }

  /** @param {Message|undefined} message */
  function showMessage(message) {
    shown = message;
    const alone = () => {
      filter.value = message?.topic;
      listen();
    };
    patch(lastMessage, message && messageFacts(message), !!message?.size && button("Listen to this topic alone, for whole payloads", alone));
  }

  /** @param {Record<string, string>} m */
  const publish = async (m) => {
    const message = { topic: m.topic, payload: m.payload, qos: Number(m.qos), retained: "retained" in m };
    await call("POST", url`/connections/${connection.value}/messages`, message);
    toast("Published");
  };
  const publisher = form("body.stack", publish,
    field("Topic", topic), field("Payload", input({ name: "payload", rows: 4 }, "textarea")), h("output"),
    h("div.actions", h("label.check", h("input", { type: "checkbox", name: "retained" }), "Retain"),
      select({ name: "qos", "aria-label": "QoS" }, ["0", "1", "2"].map((q) => [q, `QoS ${q}`]), "1"), h("button", "Publish")));
  fill(main, heading("Explorer"), form("filters", listen, connection, filter, h("button.primary", "Listen"), stopper), notes,
    h("div.split.aside.explorer", card(["Topics", total], tree, finder), h("div.stack", detail, card("Publish", publisher))));

  const drawing = setInterval(() => {
    if (stream && Date.now() - heard > silence) disconnect("the stream from Sluice has fallen silent");
    else if (!stream && explored.listening && Date.now() - heard > retryPause) connect();
    if (!document.hidden) draw();
  }, 400);
  signal.addEventListener("abort", () => {
    clearInterval(drawing);
    stream?.close();
  });
  if (explored.listening && !signal.aborted) connect();
  draw();
}
