// How a board connects: the addresses, names and examples that it needs.

import { h } from "./dom.js";
import { copy, dialog, notice } from "./parts.js";

/**
 * @typedef {{name: string, user: string, spelling: string, key: string, topic: string, report_topic?: string,
 *   listen: string[], addresses: string[]}} Access
 */

/** @type {Record<string, string|undefined>} */
const labels = {
  mqtt: "MQTT broker", mqtts: "MQTT broker, with TLS", ws: "MQTT broker, over WebSocket", wss: "MQTT broker, over WebSocket with TLS",
  mqttsn: "MQTT-SN gateway; the key is the client id",
};

/** @param {string} address */
const isLoopback = (address) => /\/\/(localhost|127(\.\d+){3}|\[::1\])(:|\/|$)/.test(address);

/** @param {string} address */
const schemeOf = (address) => address.split(":")[0];

/** Shows text to be copied. @param {string} label @param {string} [text] */
export const handed = (label, text) => text && h("div.handed", h("div", h("h3", label), h("code.wrap", text)), copy(text));

/**
 * Lists the broker's addresses. The name under which this browser reaches Sluice comes first, since the machine's
 * own addresses may be those of a container.
 * @param {Access} a
 */
function addressesOf({ listen, addresses }) {
  const everywhere = /\/\/(0\.0\.0\.0|\[::\])?:/;
  const named = isLoopback(location.origin) ? [] : listen.filter((address) => everywhere.test(address));
  return [...new Set([...named.map((address) => address.replace(everywhere, `//${location.hostname}:`)), ...addresses])];
}

/** @param {Access} a */
export function instructions(a) {
  const addresses = addressesOf(a);
  const web = addresses.filter((address) => schemeOf(address).startsWith("http"));
  const brokers = addresses.filter((address) => !web.includes(address));
  const actuator = !!a.report_topic;
  return [
    addresses.length === 0 && notice("warn", "The config has no broker that listens, so no board can connect yet."),
    addresses.length > 0 && addresses.every(isLoopback) &&
      notice("warn", "The broker listens only on this machine. For a board to reach it, the admin must add an address under broker.listen."),
    brokers.map((address) => handed(labels[schemeOf(address)] ?? "Broker", address)),
    (brokers.length > 0 || web.length === 0) && [
      handed("User name, with an empty password and any client id", a.user),
      handed(actuator ? "Subscribe to" : "Publish to", a.topic),
      actuator && handed("A command looks like", `${a.spelling}1=1`), handed("Report its state to", a.report_topic),
      handed("Example payload", actuator ? "m1=1" : "m1=21.5&m2=40"),
    ],
    web.map((address) => address.replace(/\/$/, "")).map((address) => [
      actuator && handed("HTTP: ask for a command", `${address}/read/${a.key}?module=m1`),
      handed(actuator ? "HTTP: report its state" : "HTTP: send readings", `${address}/write/${a.key}?${actuator ? "m1=1" : "m1=21.5&m2=40"}`),
    ]),
  ];
}

/** Shows a new key, which the API tells only once. @param {Access} a */
export function showKey(a) {
  dialog(`The key of ${a.name}`, [
    notice("warn", "Copy the key now. Sluice keeps only a hash, and cannot show it again. The rest stays on the device's page."),
    handed("Key", a.key), instructions(a),
  ], { wide: true, once: true });
}
