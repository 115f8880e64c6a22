# Two Modbus meters behind a gateway appear as one Sparkplug B edge node. A host such as
# Ignition sees their values, units and quality, and may set the power limit.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

servers:
  meters: {modbus: {url: "${METERS:-tcp://127.0.0.1:502}"}}

points:
  hall_power:
    unit: kW
    modbus: {server: meters, unit_id: 1, input: 52, type: float32}
    every: 1s
    deadband: 0.5             # a smaller change is not published
  office_power:
    unit: kW
    modbus: {server: meters, unit_id: 2, input: 52, type: float32}
    every: 1s
    deadband: 0.5
  total_power:
    unit: kW
    compute: points.hall_power.value + points.office_power.value
  hall_limit:
    unit: kW
    modbus: {server: meters, unit_id: 1, holding: 10}
    every: 10s
    writable: true
    type: integer
    min: 0
    max: 250

sparkplug:
  meters: {group: north, node: meters, points: ["*_power", hall_limit]}

# The total is also kept in a file.
triggers:
  changes:
    on: [points.total_power.changed]
    where: value.quality == "good"
    map: value.value
    service: log

services:
  log: {file: {path: total-power.txt}}

tests:
  - name: the total follows both meters
    steps:
      - set: {hall_power: 100, office_power: 20}
      - expect: {service: log, value: 120}
      - set: {office_power: 25.5}
      - expect: {service: log, value: 125.5}
      - expect_none: log
