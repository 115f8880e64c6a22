// Calls of the API. Paths are relative, so a proxy may serve the console under any prefix.

export const base = "api/v1";

/** The CSRF token of this tab's session. */
let csrf = "";

/** @param {string} token */
export function useToken(token) {
  csrf = token;
}

/** A refusal by the API, or no answer from it (status 0). */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether Sluice, or a proxy before it, may well answer a later try. */
  get passing() {
    return this.status === 0 || this.status >= 502;
  }
}

const readTimeout = 10000;
const probePause = 1000;
const probeTimeout = 5000;

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @type {Set<Promise<unknown>>} */
const underWay = new Set();

/** Waits until the requests that are under way have ended, but no longer than a second. */
export const quiet = () => Promise.race([Promise.allSettled(underWay), sleep(1000)]);

/** What the browser's JSON has for numbers that a double cannot hold. */
const exact = /** @type {{rawJSON?: (digits: string) => unknown, parse: (text: string, reviver: (key: string, value: unknown, context: {source: string}) => unknown) => unknown}} */ (
  /** @type {unknown} */ (JSON));

/**
 * Parses JSON, keeping every digit of a 64-bit integer for JSON.stringify to write again.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  const { rawJSON } = exact;
  if (!rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return exact.parse(text, (_, v, { source }) => (Number.isInteger(v) && !Number.isSafeInteger(v) ? rawJSON(source) : v));
}

/**
 * Builds a path in which every value is escaped: url`/triggers/${name}`.
 * @param {TemplateStringsArray} parts @param {...(string|number)} values
 */
export const url = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/**
 * Aborts a request once Sluice stops answering. A change may rightly take minutes, so it has no time limit of its own.
 * @param {AbortController} running is aborted by its owner when the request has ended
 */
async function abortWhenUnreachable(running) {
  await sleep(probePause);
  while (!running.signal.aborted) {
    await fetch("healthz", { signal: AbortSignal.timeout(probeTimeout) }).catch(() => running.abort());
    await sleep(probePause);
  }
}

/**
 * @param {string} method @param {string} path @param {unknown} [body] @param {Record<string, string>} [headers]
 * @returns {Promise<[Response, string]>}
 */
async function exchange(method, path, body, headers) {
  const [reads, running] = [method === "GET", new AbortController()];
  if (!reads) abortWhenUnreachable(running);
  try {
    const response = await fetch(base + path, {
      method, body: JSON.stringify(body), signal: reads ? AbortSignal.timeout(readTimeout) : running.signal,
      headers: { "Content-Type": "application/json", "X-Csrf-Token": csrf, ...headers },
    });
    return [response, await response.text()];
  } catch {
    throw new Refusal(0, reads ? "Sluice does not answer; check the network, and that it is running" :
      "Sluice does not answer, so this may or may not have been done; look again once it is back");
  } finally {
    running.abort();
  }
}

/**
 * Sends a request. Any but a GET then fires "changed", at which all that a page keeps current is read again.
 * @param {string} method @param {string} path @param {unknown} [body] @param {Record<string, string>} [headers]
 * @returns {Promise<{body: any, etag: string}>}
 */
export async function request(method, path, body, headers) {
  const [token, exchanging] = [csrf, exchange(method, path, body, headers)];
  underWay.add(exchanging);
  const [response, text] = await exchanging.finally(() => underWay.delete(exchanging));
  if (path !== "/session" && token === csrf) {
    if (response.status === 401) dispatchEvent(new Event("signedout"));
    // The caller goes on first, since it may leave a page whose subject it has just removed.
    else if (method !== "GET") setTimeout(() => dispatchEvent(new Event("changed")));
  }
  const answer = response.headers.get("Content-Type")?.includes("json") ? parse(text) : null;
  if (response.ok) return { body: answer, etag: response.headers.get("ETag") ?? "" };
  /** @type {{location: string, message: string}[]} */
  const details = answer?.errors ?? [];
  const summary = answer?.detail ?? `the answer was ${response.status} ${response.statusText}`;
  throw new Refusal(response.status, [summary, ...details.map((e) => `${e.location}: ${e.message}`)].join("\n"));
}

/** @param {string} method @param {string} path @param {unknown} [body] */
export const call = async (method, path, body) => (await request(method, path, body)).body;

/** @param {string} path */
export const get = (path) => call("GET", path);
