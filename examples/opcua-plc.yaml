# A press's PLC is subscribed over OPC UA. Each change goes to its topic in a unified
# namespace and to a row in PostgreSQL, and a setpoint is written back from MQTT.
# `sluice browse press` shows the fingerprint for PLC_TRUST, and then prints more points.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

servers:
  press:
    opcua:
      url: ${PLC:-opc.tcp://127.0.0.1:4840}
      trust: "${PLC_TRUST:-}"
      username: sluice
      password: "${PLC_PASSWORD:-change-me}"

points:
  force: {opcua: {server: press, node: "nsu=urn:press;s=Force"}, unit: kN, labels: {line: l1, machine: press}}
  count: {opcua: {server: press, node: "nsu=urn:press;s=Count"}, labels: {line: l1, machine: press}}
  setpoint:
    opcua: {server: press, node: "nsu=urn:press;s=Setpoint"}
    unit: °C
    labels: {line: l1, machine: press}
    writable: true
    min: 0
    max: 90

triggers:
  changes:
    on: points.*.changed
    map:
      line: value.labels.line
      machine: value.labels.machine
      name: value.name
      at: 'value.quality == "bad" ? value.change_time : value.update_time'
      value: value.value
      quality: value.quality
    service: [namespace, history]
  setpoint:
    topic: acme/north/l1/press/setpoint/set
    decode: number
    service: write

services:
  namespace:
    mqtt: {topic: "acme/north/{{ value.line }}/{{ value.machine }}/{{ value.name }}", retain: true}
  history:
    sql: {url: "${DATABASE:-postgres://sluice@127.0.0.1/plant}", table: readings}
  write:
    point: {set: {setpoint: value}}

tests:
  - name: a change gets its topic and its row
    steps:
      - set: {force: 12.5}
      - expect:
          service: namespace
          value: &row {line: l1, machine: press, name: force, at: "2030-01-01T00:00:00Z", value: 12.5, quality: good}
      - expect: {service: history, value: *row}
      - expect_none: [namespace, history, write]
  - name: a setpoint is written, unless it is out of range
    steps:
      - publish: {topic: acme/north/l1/press/setpoint/set, payload: 70}
      - expect: {service: write, value: 70}
      - publish: {topic: acme/north/l1/press/setpoint/set, payload: 95}
      - expect: {dead: setpoint, error: "90"}
