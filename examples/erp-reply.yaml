# A finished order is reported to an ERP. Its reply releases the machine with a lot
# number, or goes to the planners.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

triggers:
  finished:
    topic: plant/+/done
    qos: 2   # at QoS 1, a crash can repeat a message
    decode: json
    map: {machine: "levels[1]", order: value.order, parts: value.parts}
    service: erp
  answered:
    on: services.erp.replied
    stages:
      - send:
          to: machine
          when: value.reply.status == "booked"
          map: {machine: value.call.machine, lot: value.reply.lot}
      - send:
          to: planners
          when: value.reply.status != "booked"
          map: {order: value.call.order, why: value.reply.reason}

services:
  erp: {http: {url: "${ERP_URL:-http://127.0.0.1:8080/confirmations}"}}
  machine: {mqtt: {topic: "release/{{ value.machine }}", qos: 1}}
  planners: {file: {path: refused.jsonl}}

tests:
  - name: the reply decides where an order goes
    steps:
      - publish: {topic: plant/press/done, payload: {order: A1, parts: 10}}
      - expect: {service: erp, value: {machine: press, order: A1, parts: 10}}
      - reply: {service: erp, payload: {status: booked, lot: 4711}}
      - expect: {service: machine, value: {machine: press, lot: 4711}, filled: {topic: release/press}}
      - publish: {topic: plant/oven/done, payload: {order: B7, parts: 3}}
      - reply: {service: erp, payload: {status: refused, reason: order is closed}}
      - expect: {service: planners, value: {order: B7, why: order is closed}}
      - expect_none: machine
