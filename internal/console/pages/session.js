// Signing in and out. All tabs share one cookie, so each follows a sign-in or a sign-out in another.

import { call, get, quiet, Refusal, sleep, useToken } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { field, form, input, notice, toast } from "./parts.js";

/** @typedef {{admin: boolean, user: string, edit: boolean, version: string, csrf?: string}} Session */

const tokenKey = `csrf at ${location.pathname}`;
const callerKey = `caller at ${location.pathname}`;
const retryPause = 2000;

export const app = /** @type {HTMLElement} */ (document.getElementById("app"));
export const brand = () => [h("img", { src: "pages/icon.svg", alt: "", width: 24, height: 24 }), "Sluice"];

/** @type {(session: Session, signal: AbortSignal) => void} */
let showConsole;
let screen = new AbortController();
let token = "";

/** Ends what the last screen was doing. */
function newScreen() {
  screen.abort();
  screen = new AbortController();
  document.querySelectorAll("dialog").forEach((d) => d.close());
  return screen.signal;
}

/** @param {...import("./dom.js").Child} body */
function showOutside(...body) {
  document.title = "Sign in · Sluice";
  fill(app, h("main.signin", h("h1.brand", brand()), body));
}

/** @param {string} [remark] @param {import("./parts.js").Tone} [tone] */
function showSignIn(remark, tone = "bad") {
  newScreen();
  // Another tab may have stored a newer token.
  if (localStorage.getItem(tokenKey) === token) localStorage.removeItem(tokenKey);
  useToken((token = ""));
  showOutside(
    form("card.stack", async (credentials) => enter(await call("POST", "/session", credentials)),
      field("Name", input({ name: "user", required: true, autocomplete: "username" })),
      field("Password", input({ name: "password", type: "password", required: true, autocomplete: "current-password" })),
      h("output", remark && notice(tone, sentence(remark))), h("button.primary", "Sign in")),
    h("p.muted", "The admin has no password: run ", h("code", "sluice console"), " and open the link that it prints."));
  app.querySelector("input")?.focus();
}

/** @param {Session} session */
function enter(session) {
  const signal = newScreen();
  if (session.csrf) localStorage.setItem(tokenKey, (token = session.csrf));
  useToken(token);
  const [caller, last] = [session.admin ? "admin" : `user ${session.user}`, sessionStorage.getItem(callerKey)];
  sessionStorage.setItem(callerKey, caller);
  if (last && last !== caller) {
    history.replaceState(null, "", "#/");
    document.getElementById("toasts")?.replaceChildren();
  }
  addEventListener("signedout", (e) => {
    showSignIn(/** @type {CustomEvent<string>} */ (e).detail ?? "your session has ended; sign in again", "idle");
  }, { signal });
  showConsole(session, signal);
}

/** Ends the session, or says that it has not ended. @param {Session} session */
export async function signOut(session) {
  // The pages stop asking first, or their last requests would be refused.
  newScreen();
  await quiet();
  try {
    await call("DELETE", "/session");
  } catch (e) {
    if (!(e instanceof Refusal)) throw e;
    if (e.status !== 401) {
      enter({ ...session, csrf: undefined });
      return toast(`You are still signed in: ${e.passing ? "Sluice does not answer" : e.message}. Try again.`, "bad");
    }
  }
  showSignIn();
}

/** Signs in with a link's code, or takes up the stored session. It waits for a Sluice that does not answer. @param {string|null} link */
async function resume(link) {
  const signal = newScreen();
  token = localStorage.getItem(tokenKey) ?? "";
  if (!link && !token) return showSignIn();
  try {
    const session = await (link ? call("POST", "/session", { link }) : get("/session"));
    if (!signal.aborted) enter(session);
  } catch (e) {
    if (!(e instanceof Refusal)) throw e;
    if (signal.aborted) return;
    if (e.passing) {
      showOutside(notice("bad", "Sluice does not answer. Trying again…"));
      await sleep(retryPause);
      if (!signal.aborted) await resume(link);
    } else if (link && token) await resume(null);
    else showSignIn(link || e.status !== 401 ? e.message : "your session has ended; sign in again", link ? "bad" : "idle");
  }
}

/** @param {typeof showConsole} show is called at each sign-in, with a signal that aborts at its end */
export function start(show) {
  showConsole = show;
  const begin = () => {
    const link = new URLSearchParams(location.hash.slice(1)).get("link");
    if (link) history.replaceState(null, "", "#/");
    resume(link);
  };
  addEventListener("hashchange", () => location.hash.startsWith("#link=") && begin());
  addEventListener("storage", (e) => e.key === tokenKey && resume(null));
  begin();
}
