# Stores what Zigbee2MQTT and Tasmota devices report in InfluxDB.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

triggers:
  zigbee:
    topic: zigbee2mqtt/+
    retained: ignore          # a retained state is old, and would be stored as new
    decode: json
    where: type(value) == "map"
    map:
      measurement: '"zigbee"'
      tags: {device: "levels[1]"}
      fields: value
      time: time              # with its own time, a line that is sent again is stored once
    service: influx

  tasmota:
    topic: tele/+/SENSOR
    retained: ignore
    decode: json
    each: 'filter(toPairs(value), type(#[1]) == "map")'   # a [name, readings] for each sensor
    map:
      measurement: '"tasmota"'
      tags: {device: "levels[1]", sensor: "value[0]"}
      fields: value[1]
      time: time              # Tasmota's own Time is local, and names no zone
    service: influx

services:
  influx:
    # For InfluxDB 2 or 3, use /api/v2/write?org=ORG&bucket=BUCKET, and add the
    # header Authorization: "Token ${INFLUX_TOKEN}".
    http: {url: "${INFLUX_URL:-http://127.0.0.1:8086}/write?db=home", batch: 5000}
    encode: influx

tests:
  - name: a Zigbee report is one line, without its nulls
    start: 2026-02-11T08:00:00Z
    steps:
      - publish:
          topic: zigbee2mqtt/Living room
          payload: {temperature: 21, contact: true, action: null, update: {state: idle}}
      - expect:
          service: influx
          payload: |
            zigbee,device=Living\ room temperature=21,contact=true,update_state="idle" 1770796800000000000

  - name: each sensor of a Tasmota device has its own line
    start: 2026-02-11T08:00:00Z
    steps:
      - publish:
          topic: tele/boiler/SENSOR
          payload: {Time: "2026-02-11T09:00:00", DS18B20-1: {Temperature: 61.3}, ENERGY: {Power: 40}, TempUnit: C}
      - expect: {service: influx, payload: "tasmota,device=boiler,sensor=DS18B20-1 Temperature=61.3 1770796800000000000\n"}
      - expect: {service: influx, payload: "tasmota,device=boiler,sensor=ENERGY Power=40 1770796800000000000\n"}
      - expect_none: influx
