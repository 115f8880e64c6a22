# The config under which the stores beside it were written, and are opened.
node: fixture
broker: {listen: ["mqtt://127.0.0.1:0"]}
devices: {retention: 36500d}
connections:
  # A session is stored with its broker's address, so this one is fixed.
  far: {url: "mqtt://127.83.0.1:21883", version: 3.1.1, single_session: true}
triggers:
  held: {connection: local, topic: held, decode: integer, map: {n: value}, service: hook}
  waiting: {connection: local, topic: waiting, qos: 2, decode: integer, map: {n: value}, service: hook}
  summed: {connection: local, topic: summed, decode: integer, buffer: {size: 3, forward: sum}, map: {n: value}, service: hook}
  changed: {connection: local, topic: changed, decode: integer, watch: {of: value}, map: {n: value}, service: hook}
  unique: {connection: local, topic: unique, decode: integer, dedupe: {by: value, within: 3650d}, map: {n: value}, service: hook}
  strict: {connection: local, topic: strict, decode: integer, map: {n: value}, service: hook}
  level: {connection: local, topic: level, decode: number, service: [setter, archive]}
  relayed: {connection: far, topic: relayed, qos: 2, service: bridge}
services:
  hook: {http: {url: "${HOOK}", batch: 10}}
  archive: {file: {path: out.jsonl}}
  setter: {point: {set: {level: value}}}
  bridge: {mqtt: {connection: far, topic: out, qos: 2}}
points:
  level: {unit: m}
