// Long lists, a page at a time.

import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { count } from "./format.js";
import { button } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {string} place @param {(() => unknown)|false} back @param {(() => unknown)|false} on */
function turner(place, back, on) {
  // A button stays at either end of the list, so that the keyboard keeps its place.
  /** @param {string} label @param {(() => unknown)|false} work */
  const turn = (label, work) => Object.assign(button(label, async (b) => {
    const list = b.closest(".card");
    if (work) await work();
    if (list && list.getBoundingClientRect().top < 0) list.scrollIntoView();
  }, "small.repeats"), { ariaDisabled: String(!work) });
  return (back || on) && h("div.foot.actions", h("span.place", place), turn("Previous", back), turn("Next", on));
}

/**
 * Pages a list that the browser has whole.
 * @param {number} size @param {() => void} redraw
 * @returns {<T>(all: T[], filter?: string) => [T[], Child]} gives the present page of a list, and the buttons to turn it.
 *   Another filter starts at the first page.
 */
export function pager(size, redraw) {
  let [first, lastFilter] = [0, ""];
  const move = (/** @type {number} */ by) => () => {
    first += by;
    redraw();
  };
  return (all, filter = "") => {
    if (first >= all.length || filter !== lastFilter) [first, lastFilter] = [0, filter];
    const page = all.slice(first, first + size);
    const end = first + page.length;
    return [page, turner(`${count(first + 1)} to ${count(end)} of ${count(all.length)}`, first > 0 && move(-size), end < all.length && move(size))];
  };
}

/**
 * Pages a listing of the API. Give its load to the visit's keep, and call restart when its filter changes.
 * @template T
 * @param {(after: string) => string} path @param {(items: T[]) => Child} show
 */
export function listing(path, show) {
  const element = h("div");
  let starts = [""];
  let [lastRequest, shownRequest] = [0, 0];
  const asking = () => path(starts[starts.length - 1]);
  const turn = (/** @type {string[]} */ to) => () => {
    starts = to;
    return load();
  };
  /** @returns {Promise<void>} */
  async function load() {
    const [asked, request] = [asking(), ++lastRequest];
    const { items, next } = await get(asked);
    if (asked !== asking() || request < shownRequest) return;
    shownRequest = request;
    const back = starts.length > 1 && turn(starts.slice(0, -1));
    if (items.length === 0 && back) return back();
    patch(element, show(items), turner(`Page ${count(starts.length)}`, back, !!next && turn([...starts, next])));
  }
  return { element, load, restart: turn([""]) };
}
