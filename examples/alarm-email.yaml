# An e-mail when a machine has been too hot for 30 seconds, and another when it
# has cooled down. Put the mail account's password in the file smtp.password.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

triggers:
  overheating:
    topic: plant/+/telemetry
    decode: json
    stages:
      - watch: {by: "levels[1]", raise: value.temp > 80, clear: value.temp < 75, for: 30s}
      # A machine that is fine from the start needs no e-mail.
      - where: value or reason != "first"
      - map:
          machine: key
          state: 'value ? "too hot" : "back to normal"'
          temp: message.temp
    service: mail

services:
  mail:
    email:
      url: smtp://mail.example.com:587
      username: sluice@example.com
      password_file: smtp.password
      from: Sluice <sluice@example.com>
      to: [ops@example.com]
      subject: "{{ value.machine }} is {{ value.state }}"
      text: "{{ value.machine }} is at {{ value.temp }} °C."
    rate: 10/min

tests:
  - name: one e-mail when it gets hot, and one when it has cooled down
    steps:
      - publish: {topic: plant/press/telemetry, payload: {temp: 60}}
      - advance: 1m
      - expect_none: mail
      - publish: {topic: plant/press/telemetry, payload: {temp: 92}}
      - advance: 30s
      - expect: {service: mail, filled: {subject: press is too hot, text: press is at 92 °C.}}
      - publish: {topic: plant/press/telemetry, payload: {temp: 78}}
      - advance: 10m
      - expect_none: mail
      - publish: {topic: plant/press/telemetry, payload: {temp: 70}}
      - advance: 30s
      - expect: {service: mail, filled: {subject: press is back to normal}}

  - name: a spike sends nothing
    steps:
      - publish: {topic: plant/press/telemetry, payload: {temp: 95}}
      - advance: 10s
      - publish: {topic: plant/press/telemetry, payload: {temp: 70}}
      - advance: 1h
      - expect_none: mail
