// The frame around the pages: the menu, and which page an address shows.

import { Refusal, sleep } from "./api.js";
import { buildPage } from "./build.js";
import { banner, poll } from "./current.js";
import { deadPage } from "./dead.js";
import { devicePage } from "./device.js";
import { devicesPage } from "./devices.js";
import { fill, h, patch } from "./dom.js";
import { editPage } from "./edit.js";
import { explorerPage } from "./explorer.js";
import { brief, sentence } from "./format.js";
import { historyPage } from "./history.js";
import { deadLetters, follow, watch } from "./live.js";
import { overviewPage } from "./overview.js";
import { button, confirmed, empty, toast } from "./parts.js";
import { pointsPage } from "./points.js";
import { app, brand, signOut, start } from "./session.js";
import { triggerPage } from "./trigger.js";
import { tryPage } from "./try.js";

/** @typedef {import("./session.js").Session} Session */
/**
 * What a page is given.
 * @typedef {object} Visit
 * @property {HTMLElement} main
 * @property {AbortSignal} signal aborts when the page is left
 * @property {Session} session
 * @property {string} name what follows the section in the address
 * @property {URLSearchParams} query
 * @property {(has: boolean) => void} unsaved says whether leaving the page would lose work, so that the user is asked first
 * @property {(task: import("./current.js").Task) => Promise<void>} keep runs a task now, and then as often as it takes
 *   to keep the page current. A failure is shown, and a 404 replaces the page.
 */

/** @type {{path: string, title: string, page: (visit: Visit) => unknown, named?: (visit: Visit) => unknown, users?: boolean}[]} */
const sections = [
  { path: "overview", title: "Overview", page: overviewPage, named: triggerPage },
  { path: "try", title: "Try it", page: tryPage },
  { path: "edit", title: "Edit", page: editPage, named: buildPage },
  { path: "history", title: "History", page: historyPage },
  { path: "dead", title: "Dead letters", page: deadPage },
  { path: "explorer", title: "Explorer", page: explorerPage },
  { path: "points", title: "Points and topics", page: pointsPage },
  { path: "devices", title: "Devices", page: devicesPage, named: devicePage, users: true },
];

const retryPause = 2000;

/**
 * Shows a page in main, or why it cannot be shown. It tries again while Sluice does not answer.
 * @param {(visit: Visit) => unknown} page @param {Omit<Visit, "keep">} visit @param {import("./dom.js").Child} wayBack
 */
async function show(page, visit, wayBack) {
  const attempt = new AbortController();
  const signal = AbortSignal.any([visit.signal, attempt.signal]);
  /** @param {Refusal} refusal */
  const fail = async (refusal) => {
    if (signal.aborted) return;
    attempt.abort();
    document.querySelectorAll("dialog").forEach((d) => d.close());
    const next = refusal.passing ? "Trying again…" : wayBack;
    fill(visit.main, h("section.card", empty("This page cannot be shown", sentence(refusal.message), next)));
    if (!refusal.passing) return;
    await sleep(retryPause);
    if (!visit.signal.aborted) await show(page, visit, wayBack);
  };
  /** @type {Visit["keep"]} */
  const keep = async (task) => void poll(signal, task, { delay: (await task()) ?? 1000, gone: fail });
  try {
    await page({ ...visit, signal, keep });
  } catch (e) {
    if (!(e instanceof Refusal)) throw e;
    await fail(e);
  }
}

/** @param {Session} session @param {AbortSignal} signal */
function showConsole(session, signal) {
  const open = sections.filter((s) => session.admin || s.users);
  const [dead, who] = [h("span"), h("span.muted", { title: `Sluice ${session.version}` }, session.user)];
  const links = open.map((s) => h("a", { href: `#/${s.path}` }, s.title, s.path === "dead" && dead));
  fill(app,
    button("Skip to the page", () => app.querySelector("main")?.focus(), "skip"),
    h("header.bar", h("a.brand", { href: "#/" }, brand()), h("nav", { "aria-label": "Pages" }, links),
      h("div.who", who, button("Sign out", () => signOut(session), "small.plain"))),
    banner, h("main"));
  if (session.admin) {
    follow(signal);
    watch(signal, (status) => {
      const letters = deadLetters(status);
      patch(dead, letters > 0 && h("span.count", brief(letters)));
      patch(who, status.node);
    });
  }

  let page = new AbortController();
  let hasUnsaved = false;
  const unsaved = (/** @type {boolean} */ has) => void (hasUnsaved = has);
  addEventListener("beforeunload", (e) => hasUnsaved && e.preventDefault(), { signal });
  /** @param {HashChangeEvent} [event] */
  const route = (event) => {
    if (event && hasUnsaved) {
      history.replaceState(null, "", event.oldURL);
      return confirmed("Leave without saving?", "What you have entered on this page is lost if you leave.", "Leave", () => {
        unsaved(false);
        location.href = event.newURL;
      });
    }
    page.abort();
    page = new AbortController();
    document.querySelectorAll("dialog").forEach((d) => d.close());
    const [place, query] = location.hash.split("?");
    const [, path, rest = ""] = place.split("/");
    const section = open.find((s) => s.path === path) ?? open[0];
    const name = section.path === path ? rest : "";
    links.forEach((link, i) => (link.ariaCurrent = open[i] === section ? "page" : null));
    document.title = `${name || section.title} · Sluice`;
    const main = h("main", { tabindex: -1 });
    app.querySelector("main")?.replaceWith(main);
    if (event) main.focus({ preventScroll: true });
    scrollTo(0, 0);
    const visit = { main, signal: page.signal, session, name, unsaved, query: new URLSearchParams(query) };
    const wayBack = (name || query) && h("a.button", { href: `#/${section.path}` }, `Go to ${section.title}`);
    show((name && section.named) || section.page, visit, wayBack || false);
  };
  signal.addEventListener("abort", () => page.abort());
  addEventListener("hashchange", route, { signal });
  route();
}

// A failure that nothing else has handled must not leave a page that only seems to work.
addEventListener("unhandledrejection", ({ reason }) => {
  toast(reason instanceof Refusal ? sentence(reason.message) : `The console has failed: ${reason}. Reload the page.`, "bad");
});

start(showConsole);
