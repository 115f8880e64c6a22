// The topics that the explorer has heard: a tree of their levels, each with its last message.

import { h } from "./dom.js";
import { brief, byName, count, payload, plural } from "./format.js";

/** @typedef {import("./format.js").Message} Message */
/**
 * @typedef {object} Branch
 * @property {string} path
 * @property {Map<string, Branch>} levels
 * @property {number} count of the messages at and under it
 * @property {number} topics at and under it
 * @property {boolean} [open] unset until the user opens or folds it
 * @property {number} shown how many of its levels are listed
 * @property {Message} [message]
 * @property {number} [time]
 */

const mostBranches = 50000;
const levelsAtOnce = 100;
const smallTree = 30;
// Once the tree holds this many characters, it keeps only the start of a large payload.
const mostCharacters = 64 << 20;
const shortPayload = 4096;

/** @param {string} path @returns {Branch} */
const branch = (path) => ({ path, levels: new Map(), count: 0, topics: 0, shown: levelsAtOnce });

export class TopicTree {
  root = branch("");
  /** The branches that have a message. @type {Branch[]} */
  leaves = [];
  /** @type {Branch|undefined} */
  chosen;
  /** Whether a topic has been left out for want of space. */
  full = false;
  #branches = 0;
  #characters = 0;

  /** @param {Message} message */
  add(message) {
    const way = [this.root];
    let at = this.root;
    for (const level of message.topic.split("/", 64)) {
      let next = at.levels.get(level);
      if (!next) {
        this.full = ++this.#branches > mostBranches;
        if (this.full) return;
        next = branch(at === this.root ? level : `${at.path}/${level}`);
        at.levels.set(level, next);
      }
      at = next;
      way.push(at);
    }
    // Each new subscription brings the retained messages again.
    if (message.retained && at.message?.payload === message.payload) return;
    for (const b of way) [b.count, b.topics] = [b.count + 1, b.topics + Number(!at.message)];
    if (!at.message) this.leaves.push(at);
    this.#characters -= at.message?.payload.length ?? 0;
    if (this.#characters > mostCharacters && message.payload.length > shortPayload) {
      const size = message.size || (message.base64 ? atob(message.payload) : new TextEncoder().encode(message.payload)).length;
      message = { ...message, payload: message.payload.slice(0, shortPayload), size };
    }
    this.#characters += message.payload.length;
    // Its QoS is that of this subscription, and says nothing of the publisher's.
    [at.message, at.time] = [{ ...message, qos: undefined }, Date.now()];
  }

  /**
   * Shows the tree, or the topics whose names contain some text.
   * @param {string} text @param {(picked?: Branch) => void} changed is given the branch that the user has picked, if any
   */
  view(text, changed) {
    /** @param {Branch} b @param {string} label @param {boolean} [open] unset if it cannot be opened */
    const row = (b, label, open) => {
      const onclick = () => {
        if (b.message && this.chosen !== b) {
          this.chosen = b;
          return changed(b);
        }
        if (open !== undefined) b.open = !open;
        changed();
      };
      return h("button.repeats", { onclick, "aria-expanded": open !== undefined && String(open), "aria-current": b === this.chosen && "true" },
        h("strong", label || "(empty)"), h("code.line", b.message && payload(b.message)),
        h("small", open === undefined ? brief(b.count) : plural(b.topics, "topic")));
    };
    /** @param {Branch} parent @param {number} all */
    const more = (parent, all) => all > parent.shown && h("li", h("button.repeats.more", {
      onclick() {
        parent.shown += 2 * levelsAtOnce;
        changed();
      },
    }, `Show more of the other ${count(all - parent.shown)}`));
    /** @param {Branch} parent @returns {HTMLElement} */
    const levels = (parent) => h("ul", byName(Object.fromEntries(parent.levels)).slice(0, parent.shown).map(([level, b]) => {
      // A large tree starts folded, but for a branch that has no others beside it.
      const open = b.levels.size > 0 ? (b.open ?? (parent.levels.size === 1 || this.root.topics <= smallTree)) : undefined;
      return h("li", { "data-key": b.path }, row(b, level, open), open && levels(b));
    }), more(parent, parent.levels.size));

    if (!text) return h("div.tree", levels(this.root));
    const found = this.leaves.filter((b) => b.path.toLowerCase().includes(text.toLowerCase()));
    return found.length > 0 && h("div.tree", h("ul",
      found.slice(0, this.root.shown).map((b) => h("li", { "data-key": b.path }, row(b, b.path))), more(this.root, found.length)));
  }
}
