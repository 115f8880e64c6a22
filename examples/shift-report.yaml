# One row for each machine and shift: the time in each state, the parts from a counter
# of 16 bits, and the availability. A late reading replaces its shift's row.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

triggers:
  shifts:
    topic: plant/+/status
    decode: json
    time: value.ts
    buffer:
      cron: "0 6,14,22 * * *"
      zone: Europe/Berlin
      grace: 1m
      by: levels[1]
      of: {state: value.state, parts: value.counter}
      forward: {state: durations, parts: increase}
      wrap: 65536
    map:
      machine: key
      opened: opened
      running_minutes: (value.state.running ?? 0) / 60
      fault_minutes: (value.state.fault ?? 0) / 60
      idle_minutes: (value.state.idle ?? 0) / 60
      parts: value.parts
      availability: round((value.state.running ?? 0) / (closed - opened).Seconds(), 3)
    service: report

services:
  report:
    sql: {url: "sqlite:shifts.db", table: shifts, key: [machine, opened]}

tests:
  - name: the night in which summer time starts has seven hours, and the counter wraps and is reset
    start: 2030-03-31T04:30:00Z
    steps:
      - publish: {topic: plant/press/status, payload: {ts: "2030-03-30T22:00:00+01:00", state: running, counter: 65000}}
      - publish: {topic: plant/press/status, payload: {ts: "2030-03-31T01:50:00+01:00", state: fault, counter: 464}}
      - publish: {topic: plant/press/status, payload: {ts: "2030-03-31T03:10:00+02:00", state: running, counter: 0}}
      - publish: {topic: plant/press/status, payload: {ts: "2030-03-31T05:30:00+02:00", state: idle, counter: 600}}
      - advance: 2s
      - expect:
          service: report
          value: {machine: press, opened: "2030-03-30T21:00:00Z", running_minutes: 370, fault_minutes: 20, idle_minutes: 30, parts: 1600, availability: 0.881}

  - name: the night in which it ends has nine, and a state lasts into the next shift
    start: 2030-10-27T13:30:00Z
    steps:
      - publish: {topic: plant/press/status, payload: {ts: "2030-10-26T22:00:00+02:00", state: running, counter: 5}}
      - advance: 2s
      - expect:
          service: report
          value: {machine: press, opened: "2030-10-26T20:00:00Z", running_minutes: 540, fault_minutes: 0, idle_minutes: 0, parts: 0, availability: 1}
      - expect:
          service: report
          value: {machine: press, opened: "2030-10-27T05:00:00Z", running_minutes: 480, fault_minutes: 0, idle_minutes: 0, parts: 0, availability: 1}
