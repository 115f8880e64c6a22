// Keeping what is shown current, and saying so when that fails.

import { Refusal } from "./api.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";

/** @typedef {() => Promise<number|void>} Task reads and shows something, and may give the pause until its next run, in ms */

const usualPause = 1000;
const pauseAfterFailure = 2000;

/** Says why the page may be out of date. The frame shows it. @type {HTMLElement} */
export const banner = h("div.lost", { role: "alert" });

/** The failure of each task whose last run failed. @type {Map<Task, Refusal>} */
const failures = new Map();

/** @param {Task} task @param {Refusal} [failure] */
function report(task, failure) {
  if (failure) failures.set(task, failure);
  else failures.delete(task);
  const [first] = failures.values();
  const text = first ? `What you see may be old. ${sentence(first.message)}. Trying again…` : "";
  if (banner.textContent !== text) banner.textContent = text;
  document.body.classList.toggle("offline", !!first);
}

/**
 * Runs a task after each pause and after each change that this tab makes, until the signal aborts.
 * A hidden tab asks nothing, and a slow task is run less often. The banner shows any failure.
 * @param {AbortSignal} signal @param {Task} task
 * @param {{delay?: number, gone?: (refusal: Refusal) => void}} [options] delay comes before the first run;
 *   gone is told, in place of the banner, that the task's subject no longer exists
 */
export async function poll(signal, task, { delay = 0, gone } = {}) {
  let [pause, due, wake] = [delay, false, () => {}];
  const runSoon = () => {
    due = true;
    wake();
  };
  addEventListener("changed", runSoon, { signal });
  document.addEventListener("visibilitychange", runSoon, { signal });
  signal.addEventListener("abort", () => report(task));
  for (;;) {
    if (!due) await new Promise((resolve) => setTimeout((wake = () => resolve(null)), pause));
    if (signal.aborted) return;
    [due, pause] = [false, usualPause];
    if (document.hidden) continue;
    const started = performance.now();
    try {
      pause = Math.max((await task()) ?? usualPause, Math.min(10000, 5 * (performance.now() - started)));
      report(task);
    } catch (e) {
      if (!(e instanceof Refusal)) throw e;
      if (signal.aborted) return;
      if (e.status === 404 && gone) return gone(e);
      report(task, e);
      pause = pauseAfterFailure;
    }
  }
}

/**
 * Puts a page's choices in its address, so that Back, a reload and a copied link keep them.
 * @param {Record<string, string>} choices those that are empty are left out
 */
export function remember(choices) {
  const query = String(new URLSearchParams(Object.entries(choices).filter(([, value]) => value)));
  history.replaceState(null, "", (location.hash.split("?")[0] || "#/") + (query && `?${query}`));
}
