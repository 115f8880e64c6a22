// The other side of the Sparkplug tests, made of Eclipse's libraries.
// Usage: node sparkplug_peer.js edge|host BROKER_URL
// Each line of input is a JSON command, and each line of output is something that was received.
"use strict";
const readline = require("node:readline");
const codec = require("sparkplug-payload").get("spBv1.0");
const [role, url] = process.argv.slice(2);

/** Calls handle with each command. @param {(command: any) => void} handle */
function commands(handle) {
  const lines = readline.createInterface({ input: process.stdin });
  lines.on("line", (line) => handle(JSON.parse(line))).on("close", () => process.exit());
}

/** Sums up a payload as `seq=1 name:Type=value{properties}`. @param {any} payload */
function describe(payload) {
  const metrics = (payload.metrics ?? []).map((m) => {
    const properties = Object.entries(m.properties ?? {}).map(([key, p]) => `${key}=${p.value}`).join();
    return `${m.name}:${m.type}=${m.value}${properties && `{${properties}}`}${m.timestamp > 0 ? "" : " without a timestamp"}`;
  });
  return [`seq=${payload.seq ?? "none"}`, ...metrics].join(" ") + (payload.timestamp > 0 ? "" : " without a timestamp");
}

/** An edge node g/n, with sparkplug-client. A command is one of its methods and the arguments. */
function edge() {
  const client = require("sparkplug-client").newClient({
    serverUrl: url, username: "edge", password: "", groupId: "g", edgeNode: "n", clientId: "edge", keepalive: 60,
  });
  client.on("birth", () => console.log("ready"));
  client.on("ncmd", (payload) => console.log("NCMD", describe(payload)));
  commands(([method, ...args]) => client[method](...args));
}

/** A host application, with sparkplug-payload. A command is a topic, a payload and MQTT options. */
function host() {
  const client = require("mqtt").connect(url, { protocolVersion: 5, reconnectPeriod: 50 });
  const filters = ["NBIRTH", "NDATA", "NDEATH"].map((kind) => `spBv1.0/g/${kind}/n`);
  client.once("connect", () => client.subscribe(filters, { qos: 1, rap: true }, () => console.log("ready")));
  client.on("message", (topic, data, packet) => {
    console.log(topic.split("/")[2], `qos=${packet.qos}${packet.retain ? " retained" : ""}`, describe(codec.decodePayload(data)));
  });
  commands(([topic, payload, options]) => {
    const data = topic.includes("/STATE/") ? JSON.stringify(payload) : codec.encodePayload({ timestamp: Date.now(), ...payload });
    client.publish(topic, Buffer.from(data), options ?? {});
  });
}

({ edge, host })[role]();
