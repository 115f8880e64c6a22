# An alarm that is raised above 80 and cleared below 75, each after 30 seconds. Until an
# operator acknowledges it on plant/MACHINE/ack, a supervisor is told every ten minutes.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

triggers:
  overheating:
    topic: [plant/+/telemetry, plant/+/ack]
    qos: 2                                                  # at QoS 1, a crash can repeat a message
    decode: json
    stages:
      - time: value.ts
      - state:
          by: levels[1]
          set:
            temp: value.temp
            acknowledged: 'levels[2] == "ack" ? time : nil'
      - watch:
          by: levels[1]
          raise: value.temp > 80
          clear: value.temp < 75
          for: 30s
          repeat: 10m
      - where: value or reason != "first"                   # a healthy start is no news
      - send:
          to: operator
          when: reason != "repeat"
          map: {machine: key, alarm: value, since: since}
      - where: reason == "repeat" and (state.acknowledged == nil or state.acknowledged < since)
      - map: {machine: key, temp: state.temp, unanswered_minutes: repeats * 10}
    service: supervisor

services:
  operator: {mqtt: {topic: "alarms/{{ value.machine }}", qos: 1}}
  supervisor: {mqtt: {topic: "escalations/{{ value.machine }}", qos: 1}}

tests:
  - name: a healthy start and a spike raise nothing
    start: 2030-01-01T09:00:00Z
    steps:
      - publish: {topic: plant/press/telemetry, payload: {ts: "2030-01-01T08:00:00Z", temp: 60}}
      - publish: {topic: plant/press/telemetry, payload: {ts: "2030-01-01T08:01:00Z", temp: 95}}
      - publish: {topic: plant/press/telemetry, payload: {ts: "2030-01-01T08:01:10Z", temp: 78}}
      - advance: 1h
      - expect_none: [operator, supervisor]

  - name: an alarm is escalated until it is acknowledged, also when all comes in one burst
    start: 2030-01-01T09:00:00Z
    steps:
      - publish: {topic: plant/press/telemetry, payload: {ts: "2030-01-01T08:00:00Z", temp: 90}}
      - publish: {topic: plant/press/telemetry, payload: {ts: "2030-01-01T08:15:00Z", temp: 77}}
      - publish: {topic: plant/press/ack, payload: {ts: "2030-01-01T08:25:00Z"}}
      - publish: {topic: plant/press/telemetry, payload: {ts: "2030-01-01T08:50:00Z", temp: 70}}
      - advance: 30s
      - expect: {service: operator, value: {machine: press, alarm: true, since: "2030-01-01T08:00:00Z"}}
      - expect: {service: supervisor, value: {machine: press, temp: 90, unanswered_minutes: 10}}
      - expect: {service: supervisor, value: {machine: press, temp: 77, unanswered_minutes: 20}}
      - expect: {service: operator, value: {machine: press, alarm: false, since: "2030-01-01T08:50:00Z"}}
      - expect_none: supervisor
