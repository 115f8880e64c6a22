# Decodes LoRaWAN uplinks with a JavaScript codec, in the form that vendors publish.
# A frame that the codec declines goes to a file of its own.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

scripts:
  probe: {file: probe-codec.js}

triggers:
  uplinks:
    topic: v3/+/devices/+/up
    decode: json
    stages:
      - where: value.uplink_message.frm_payload != nil   # a frame may hold only MAC commands
      - map: >-
          scripts.probe.decodeUplink({
            bytes: bytes(fromBase64(value.uplink_message.frm_payload)),
            fPort: value.uplink_message.f_port
          })
      - send:
          to: declined
          when: len(value.errors ?? []) > 0
          map: {device: "levels[3]", errors: value.errors}
      - where: len(value.errors ?? []) == 0
      - map: {device: "levels[3]", readings: value.data}
    service: archive

services:
  archive: {file: {path: probes.jsonl}}
  declined: {file: {path: declined.jsonl}}

tests:
  - name: a frame with three readings
    steps:
      - publish:              # 00 82, 01 FD F3, 02 37, 03 01 2C
          topic: v3/farm/devices/field7/up
          payload: {uplink_message: {f_port: 1, frm_payload: AIIB/fMCNwMBLA==}}
      - expect:
          service: archive
          value:
            device: field7
            readings: {tilted: false, battery: 3.3, temperature: -5.25, moisture: 27.5, conductivity: 300}

  - name: the codec declines another port
    steps:
      - publish:
          topic: v3/farm/devices/field7/up
          payload: {uplink_message: {f_port: 9, frm_payload: AII=}}
      - expect: {service: declined, value: {device: field7, errors: [unknown port 9]}}
      - expect_none: archive

  - name: an exception is a dead letter with the script's line
    steps:
      - publish:
          topic: v3/farm/devices/field7/up
          payload: {uplink_message: {f_port: 1, frm_payload: AIIB/Q==}}
      - expect: {dead: uplinks, error: "probe-codec.js:11:11: Error: the frame ends inside temperature"}
