# Each reading, joined with the work order that was running and with the machine's
# row in an asset list. One trigger takes both topics, so their order is kept.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

tables:
  assets: {file: assets.csv, key: id}

triggers:
  readings:
    topic: [mes/+/order, plant/+/telemetry]
    qos: 2   # at QoS 1, a crash can repeat a message
    decode: json
    stages:
      - state:
          by: levels[1]
          set:
            order: 'levels[0] == "mes" ? value.id : nil'   # a null leaves it as it is
      - where: levels[0] == "plant"
      - map:
          machine: levels[1]
          line: tables.assets[levels[1]].line ?? "unknown"
          order: state.order
          temp: value.temp
    service: archive

services:
  archive: {file: {path: readings.jsonl}}

tests:
  - name: a reading gets its own machine's latest order
    steps:
      - publish: {topic: mes/press/order, payload: {id: A1}}
      - publish: {topic: mes/oven/order, payload: {id: B7}}
      - publish: {topic: plant/press/telemetry, payload: {temp: 61}}
      - publish: {topic: mes/press/order, payload: {id: A2}}
      - publish: {topic: plant/press/telemetry, payload: {temp: 62}}
      - expect: {service: archive, value: {machine: press, line: north, order: A1, temp: 61}}
      - expect: {service: archive, value: {machine: press, line: north, order: A2, temp: 62}}

  - name: a machine that is in no list, and has had no order
    steps:
      - publish: {topic: plant/lathe/telemetry, payload: {temp: 40}}
      - expect: {service: archive, value: {machine: lathe, line: unknown, order: null, temp: 40}}
