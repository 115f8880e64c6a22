# The parts that each machine has made for its present order. A new order starts from 0.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

triggers:
  parts:
    topic: plant/+/made
    qos: 2                                                  # at QoS 1, a crash can repeat a message
    decode: json
    state:
      by: levels[1]
      set:
        parts: "(value.order == state.order ? state.parts : 0) + value.n"
        order: value.order                                  # after parts, which reads the old one
    map: {order: state.order, parts: state.parts}
    service: display

services:
  display:
    mqtt: {topic: "totals/{{ levels[1] }}", qos: 1}

tests:
  - name: parts add up for each machine and order
    steps:
      - publish: {topic: plant/press/made, payload: {order: A1, n: 4}}
      - publish: {topic: plant/oven/made, payload: {order: B7, n: 1}}
      - publish: {topic: plant/press/made, payload: {order: A1, n: 6}}
      - publish: {topic: plant/press/made, payload: {order: A2, n: 2}}
      - expect: {service: display, value: {order: A1, parts: 4}}
      - expect: {service: display, value: {order: B7, parts: 1}, filled: {topic: totals/oven}}
      - expect: {service: display, value: {order: A1, parts: 10}}
      - expect: {service: display, value: {order: A2, parts: 2}}
