# Two meters and a chiller share a serial line. One trigger gives every point a topic of
# its own, from its labels, and a message to cooling/setpoint is written to the chiller.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

servers:
  rs485: {modbus: {url: "${LINE:-rtu:///dev/ttyUSB0}", baud: 9600, parity: even}}

points:
  hall_power:
    modbus: {server: rs485, unit_id: 1, input: 12, type: float32}
    every: 5s
    unit: W
    labels: {area: hall}
  lab_power:
    modbus: {server: rs485, unit_id: 2, input: 12, type: float32}
    every: 5s
    unit: W
    labels: {area: lab}
  setpoint:
    modbus: {server: rs485, unit_id: 3, holding: 10, type: int16, scale: 0.1}
    every: 5s
    unit: °C
    labels: {area: cooling}
    writable: true
    min: 4
    max: 18

triggers:
  changes: {on: points.*.changed, decode: json, service: publish}
  commands: {topic: cooling/setpoint, decode: number, service: chiller}

services:
  publish: {mqtt: {topic: "plant/{{ value.labels.area }}/{{ value.name }}"}}
  chiller: {point: {set: {setpoint: value}}}

tests:
  - name: each point has its own topic
    steps:
      - set: {lab_power: 1250}
      - expect: {service: publish, filled: {topic: plant/lab/lab_power}}
  - name: a setpoint is written, unless it is out of range or retained
    steps:
      - publish: {topic: cooling/setpoint, payload: "7.5"}
      - expect: {service: publish, filled: {topic: plant/cooling/setpoint}}
      - publish: {topic: cooling/setpoint, payload: "40"}
      - expect: {dead: commands, error: at most 18}
      - publish: {topic: cooling/setpoint, payload: "8", retained: true}
      - expect: {dead: commands, error: retained}
