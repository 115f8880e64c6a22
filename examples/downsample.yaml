# One line a minute for each sensor, however often it reports.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

triggers:
  minutes:
    topic: plant/+/telemetry
    decode: json
    time: value.ts            # the sensor's own time picks the minute
    buffer:
      every: 1m
      grace: 10s              # how long a minute waits for stragglers
      by: levels[1]
      of: value.temp
      forward: [minimum, average, maximum]
    map:
      sensor: key
      minute: opened
      temp: value
      amended: reason == "amended"
    service: archive

services:
  archive: {file: {path: minutes.jsonl}}

tests:
  - name: a minute goes out after its grace, with the straggler
    start: 2030-01-01T12:00:00Z
    steps:
      - publish: {topic: plant/oven/telemetry, payload: {ts: "2030-01-01T12:00:00Z", temp: 180}}
      - advance: 65s
      - publish: {topic: plant/oven/telemetry, payload: {ts: "2030-01-01T12:00:58Z", temp: 185}}
      - expect_none: archive
      - advance: 5s
      - expect:
          service: archive
          value: {sensor: oven, minute: "2030-01-01T12:00:00Z", temp: {minimum: 180, average: 182.5, maximum: 185}, amended: false}

  - name: a reading for a minute that has closed amends it
    start: 2030-01-01T12:05:00Z
    steps:
      - publish: {topic: plant/oven/telemetry, payload: {ts: "2030-01-01T12:00:30Z", temp: 181}}
      - advance: 2s
      - expect: {service: archive}
      - publish: {topic: plant/oven/telemetry, payload: {ts: "2030-01-01T12:00:10Z", temp: 183}}
      - advance: 2s
      - expect:
          service: archive
          value: {sensor: oven, minute: "2030-01-01T12:00:00Z", temp: {minimum: 181, average: 182, maximum: 183}, amended: true}
