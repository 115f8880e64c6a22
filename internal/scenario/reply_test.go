package scenario_test

import (
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/scenario"
)

func TestRepliesDeathsAndWildcardsReachTriggers(t *testing.T) {
	t.Parallel()
	report := scenario.Run(load(t, `
broker: {}
points: {a: {}, b: {}}
topics: {ping: {topic: hop/ping, payload: "1", every: 1h, on_connect: false}}
services:
  erp: {http: {url: "http://127.0.0.1:1/"}}
  stream: {kafka: {brokers: ["127.0.0.1:1"], topic: "{{ text }}"}}
  screen: {log: {}}
  same: {mqtt: {}}
  next: {mqtt: {topic: "hop/{{ text }}"}}
triggers:
  orders: {topic: orders, decode: json, service: erp}
  records: {topic: records, service: stream}
  first: {topic: first, service: next}
  second: {topic: hop/+, map: "[topic, text]", service: screen}
  forward: {on: points.a.changed, service: same}
  lots: {on: services.erp.replied, map: "[value.call.n, value.reply]", service: screen}
  pager: {on: triggers.*.dead, map: "[value.name, value.service]", service: screen}
  all: {on: [points.*.changed, points.a.changed, devices.*.m1.changed], map: value.name, service: screen}
tests:
  - name: replies answer calls in order
    steps:
      - publish: {topic: orders, payload: {n: 1}}
      - publish: {topic: orders, payload: {n: 2}}
      - reply: {service: erp, payload: {lot: 7}}
      - reply: {service: erp, payload: busy}
      - expect: {service: screen, value: [1, {lot: 7}]}
      - expect: {service: screen, value: [2, busy]}
  - name: what run rejects is a dead letter, with its event
    steps:
      - publish: {topic: records, payload: no topic}
      - expect: {dead: records, error: is not a Kafka topic}
      - expect: {service: screen, value: [records, stream]}
  - name: a wildcard hears each event once
    steps:
      - set: {a: 1}
      - set: {b: 1}
      - publish: {topic: publish/ann/probe, payload: "m1=3"}
      - expect: {service: screen, value: a}
      - expect: {service: screen, value: b}
      - expect: {service: screen, value: probe}
      - expect_none: screen
  - name: what Sluice publishes reaches its own triggers
    steps:
      - publish: {topic: first, payload: x}
      - expect: {service: screen, value: [hop/x, x]}
      - advance: 1h
      - expect: {service: screen, value: [hop/ping, "1"]}
  - name: FAILS
    steps: [{reply: {service: erp}}, {expect_none: screen}]
`))
	for _, r := range report {
		if r.Passed == (r.Name == "FAILS") {
			t.Errorf("%s: %+v", r.Name, r.Failure)
		}
	}
}

func TestCheckRefusesEventsAndFilesThatCannotWork(t *testing.T) {
	t.Parallel()
	for yaml, want := range map[string]string{
		"{services: {s: {log: {}}}, triggers: {t: {on: services.s.replied, service: s}}}":              "has no response",
		"{services: {s: {exec: {command: [x]}}}, triggers: {t: {on: services.s.replied, service: s}}}": "in a loop",
		"{points: {p: {compute: '1', on: triggers.*.dead}}}":                                           "only a trigger",
		"{services: {s: {file: {path: run}}, x: {exec: {command: [./run]}}}}":                          "which Sluice reads or runs",
	} {
		if _, err := config.Parse("sluice.yaml", []byte(yaml), config.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}
