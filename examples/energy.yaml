# The energy of each quarter of an hour, from a meter's counter. A late reading replaces
# its own row, and the next one's.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

triggers:
  quarters:
    topic: meters/+/energy
    decode: json
    time: value.ts
    buffer: {every: 15m, zone: Europe/Berlin, grace: 30s, by: "levels[1]", of: value.wh, forward: increase}
    map: {meter: key, opened: opened, kwh: value / 1000}
    service: billing

services:
  billing:
    sql: {url: "sqlite:energy.db", table: quarters, key: [meter, opened]}

tests:
  - name: the hour that comes twice when summer time ends has its own quarters
    start: 2030-10-27T02:00:00Z
    steps:
      - publish: {topic: meters/main/energy, payload: {ts: "2030-10-27T02:45:00+02:00", wh: 10000}}
      - publish: {topic: meters/main/energy, payload: {ts: "2030-10-27T02:55:00+02:00", wh: 12000}}
      - publish: {topic: meters/main/energy, payload: {ts: "2030-10-27T02:10:00+01:00", wh: 15500}}
      - advance: 2s
      - expect: {service: billing, value: {meter: main, opened: "2030-10-27T00:45:00Z", kwh: 2}}
      - expect: {service: billing, value: {meter: main, opened: "2030-10-27T01:00:00Z", kwh: 3.5}}
      - publish: {topic: meters/main/energy, payload: {ts: "2030-10-27T02:59:00+02:00", wh: 13000}}
      - advance: 2s
      - expect: {service: billing, value: {meter: main, opened: "2030-10-27T00:45:00Z", kwh: 3}}
      - expect: {service: billing, value: {meter: main, opened: "2030-10-27T01:00:00Z", kwh: 2.5}}
      - expect_none: billing
