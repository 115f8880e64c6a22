package plant_test

import (
	"strings"
	"testing"
	"time"

	"sluice/internal/plant"
	"sluice/internal/plant/topic"
	pointservice "sluice/internal/service/point"
	"sluice/internal/setting"
)

// file is the part of a config that a plant is made from. Its connection is
// named main.
type file struct {
	Plant    plant.Config         `yaml:",inline"`
	Lifetime *topic.Lifetime      `yaml:"lifetime"`
	Old      bool                 `yaml:"old"`
	Service  *pointservice.Config `yaml:"service"`
}

func check(src string) (*file, *setting.Checker) {
	k, f := setting.NewChecker(""), new(file)
	setting.Decode(setting.Parse("t.yaml", []byte(src), k), f, k)
	k.Declare("connection", "main")
	k.Declare("server", f.Plant.Servers.Names()...)
	k.Declare("point", f.Plant.Points.Names()...)
	k.Declare("topic", f.Plant.Topics.Names()...)
	f.Plant.Check(k, []topic.Connection{{Name: "main", Lifetime: f.Lifetime, Old: f.Old}})
	if f.Service != nil {
		f.Service.Check(k)
		f.Service.CheckTargets(k, f.Plant.Points, new(time.Duration))
	}
	return f, k
}

func load(t testing.TB, src string) *file {
	t.Helper()
	f, k := check(src)
	if err := k.Err(); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestCheck(t *testing.T) {
	t.Parallel()
	const kept = "a: {topic: a, retain: true, text: x, every: 1s}"
	modbus := func(keys string) string { return "points: {p: {every: 1s, modbus: {url: plc, " + keys + "}}}" }
	for src, want := range map[string]string{
		"points: {a: {compute: points.b.value}, b: {compute: points.a.value}}":                                   "cycle: points.a → points.b → points.a",
		"topics: {a: {topic: a, on: topics.a.published}}":                                                        "cycle: topics.a → topics.a",
		"{topics: {a: {topic: a}}, pipelines: {p: {on: topics.a.published, run: topics.a.publish}}}":             "cycle: topics.a → pipelines.p → topics.a",
		"{points: {a: {http: {url: 'http://h'}}}, pipelines: {p: {on: points.a.changed, run: [points.a.read]}}}": "cycle",
		"{points: {a: {}}, pipelines: {p: {every: 1s, run: points.a.read}}}":                                     "nothing to be read from",
		"{points: {a: {}}, pipelines: {p: {every: 1s, run: points.a.publish}}}":                                  "not a task",
		"points: {a: {every: 1s}}":                                                                        "no source",
		"points: {a: {compute: 1, http: {url: 'http://h'}}}":                                              "one source",
		"points: {a: {compute: points.b.value}}":                                                          `no point named "b"`,
		"{points: {a: {compute: 1}}, service: {set: {a: value}}}":                                         "cannot be set",
		"topics: {" + kept + "}":                                                                          "cannot tell when it is stale",
		"{lifetime: {birth: {topic: b}}, topics: {" + kept + "}}":                                         "cannot tell when it is stale",
		"{old: true, topics: {a: {topic: a, expiry: 1m, every: 1s}}}":                                     "needs MQTT 5",
		"{lifetime: {clear: a}, topics: {" + kept + ", b: {topic: b, retain: true, text: x, every: 1s}}}": "only one topic",
		"{lifetime: {clear: a}, topics: {a: {topic: a, every: 1s}}}":                                      "not a retained topic",
		"{lifetime: {state_topic: a}, topics: {" + kept + "}}":                                            "is the state_topic",
		"lifetime: {state_topic: s, will: {topic: w}}":                                                    "exactly one",
		"lifetime: {}":                         "exactly one",
		"lifetime: forever":                    "not a lifetime",
		"topics: {a: {topic: a/+, every: 1s}}": "cannot publish to",
		"topics: {a: {topic: a, text: x, payload: 1, every: 1s}}":          "keep one",
		"topics: {a: {topic: a}}":                                          "warning: topic a: nothing schedules it",
		"{points: {p: {}}, topics: {a: {topic: a, on: points.p.changed}}}": "warning: topic a is published on events and is not retained",
		"points: {p: {modbus: {url: plc, coil: 1}}}":                       "warning: point p is read only once",
		"points: {p: {every: 1s, modbus: {url: 'udp://plc', coil: 1}}}":    "not a Modbus server",
		"points: {p: {every: 1s, modbus: {coil: 1}}}":                      "either server",
		"points: {p: {every: 1s, modbus: {server: s, coil: 1}}}":           `no server named "s"`,
		"servers: {s: {}}": "exactly one kind",
		"servers: {s: {modbus: {url: plc, baud: 9600}}}":                                                                "only applies to a serial line",
		"servers: {s: {modbus: {url: 'rtu:///dev/x', baud: 960}}}":                                                      "not a standard speed",
		"points: {p: {every: 1s, modbus: {url: 'rtu:///dev/x', unit_id: 0, coil: 1}}}":                                  "broadcast",
		"{servers: {a: &s {modbus: {url: 'rtu:///x'}}, b: *s}, points: {p: {every: 1s, modbus: {server: b, coil: 1}}}}": "has this serial line",
		"points: {p: {writable: true}}":                                                                                 "has none",
		"points: {p: {writable: true, every: 1s, modbus: {url: plc, input: 1}}}":                                        "can only be read",
		"points: {p: {writable: true, every: 1s, http: {url: 'http://h'}}}":                                             "can only be read",
		"{points: {p: {every: 1s, modbus: {url: plc, coil: 1}}}, service: {set: {p: value}}}":                           "writable: true",
		"points: {p: {min: 2, max: 1}}":                                                                                 "min is above max",
		"points: {p: {type: bool, max: 1}}":                                                                             "only applies to numbers",
		modbus("coil: 1, holding: 2"):                                                                                   "exactly one address",
		modbus("coil: 1, type: int16"):                                                                                  "is a bool",
		modbus("holding: 65535, type: float32"):                                                                         "past the last address",
		modbus("holding: 1, type: string"):                                                                              "go together",
		modbus("holding: 0, order: cdab, type: Float32"):                                                                "",
		"{lifetime: none, topics: {" + kept + "}}":                                                                      "",
		"{lifetime: {clear: a}, topics: {" + kept + "}}":                                                                "",
		"topics: {a: {topic: a, retain: true, expiry: 1m, text: x, on_connect: true}}":                                  "",
		"{topics: {a: {topic: a}}, pipelines: {p: {on: connections.main.connected, run: [topics.a.publish]}}}":          "",
	} {
		_, k := check(src)
		got := k.Warnings().Error()
		if err := k.Err(); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s\n got: %s\nwant: %s", src, got, want)
		}
	}
}
