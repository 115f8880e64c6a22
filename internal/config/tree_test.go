package config_test

import (
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/config"
)

func TestChecksThatSpanElements(t *testing.T) {
	t.Parallel()
	const (
		plant   = "connections: {plant: {url: 'mqtt://127.0.0.1', client_id: edge}}\n"
		twice   = "connections: {plant: {url: 'mqtt://127.0.0.1', client_id: edge}, again: {url: 'tcp://127.0.0.1:1883', client_id: "
		screen  = "services: {s: {log: {}}}\n"
		onAll   = "triggers: {t: {topic: a/#, service: s}}\n"
		cluster = "cluster: {nats: 'nats://127.0.0.1'}\n"
	)
	for name, c := range map[string]struct{ config, err, warning string }{
		"a loop":                   {config: plant + onAll + "services: {s: {mqtt: {topic: a/out}}}", err: "trigger t → service s → trigger t on a/#"},
		"a loop on the same topic": {config: plant + onAll + "services: {s: {mqtt: {}}}", err: "loop"},
		"a loop by a template":     {config: plant + onAll + "services: {s: {mqtt: {topic: 'a/{{ qos }}'}}}", err: "loop"},
		"a loop by another connection": {
			config: twice + "b}}\ntriggers: {t: {connection: plant, topic: a/#, service: s}}\nservices: {s: {mqtt: {connection: again}}}", err: "loop",
		},
		"a loop of two": {
			config: plant + "triggers: {t: {topic: a, service: s}, u: {topic: b, service: r}}\nservices: {s: {mqtt: {topic: b}}, r: {mqtt: {topic: a}}}",
			err:    "trigger t → service s → trigger u on b → service r → trigger t on a",
		},
		"a loop that a filter may end": {config: plant + "triggers: {t: {topic: a/#, where: qos > 1, service: s}}\nservices: {s: {mqtt: {}}}", warning: "loop"},
		"a loop that depends on data":  {config: plant + onAll + "services: {s: {mqtt: {topic: '{{ text }}/out'}}}", warning: "loop"},
		"a loop through a point":       {config: "points: {p: {}}\ntriggers: {t: {on: points.p.changed, service: s}}\nservices: {s: {point: {set: {p: value.value + 1}}}}", warning: "trigger t on points.p.changed"},
		"no loop":                      {config: plant + onAll + "services: {s: {mqtt: {topic: 'b/{{ text }}'}}}"},

		"one client id twice":         {config: twice + "edge}}", err: "client id edge on one broker"},
		"a trigger takes a client id": {config: plant + screen + "triggers: {t: {topic: a, service: s, client_id: edge}}", err: "client id edge"},
		"a client id with no session": {config: "broker: {}\n" + screen + "triggers: {t: {topic: a, service: s, client_id: x}}", err: "no session of its own"},
		"QoS 2 on 3.1":                {config: "connections: {old: {url: 'mqtt://h', version: 3.1}}\n" + screen + "triggers: {t: {topic: a, qos: 2, service: s}}", err: "MQTT 3.1"},
		"expiry on 3.1.1":             {config: "connections: {old: {url: 'mqtt://h', version: 3.1.1}}\nservices: {s: {mqtt: {topic: a, expiry: 1m}}}", err: "needs MQTT 5"},
		"a connection named local":    {config: "broker: {}\nconnections: {local: {url: 'mqtt://h'}}", err: "embedded broker"},
		"a name with a hyphen":        {config: "services: {my-log: {log: {}}}", err: "letters, digits and _"},

		"two inputs":              {config: screen + "triggers: {t: {schedule: {every: 1m}, topic: a, service: s}}", err: "remove topic, or schedule"},
		"an empty schedule":       {config: screen + "triggers: {t: {schedule: {}, service: s}}", err: "one of every and cron"},
		"a webhook with no token": {config: screen + "triggers: {t: {webhook: {path: /a}, service: s}}", err: "token is missing"},
		"a URL as a webhook path": {config: screen + "triggers: {t: {webhook: {path: 'http://h/a', token: x}, service: s}}", err: "not a plain path"},
		"webhooks in clear":       {config: "webhooks: {listen: ':8490'}", err: "behind_proxy"},
		"one webhook path twice": {
			config: screen + "triggers: {t: {webhook: {path: /a, token: x}, service: s}, u: {webhook: {path: /a, token: y}, service: s}}",
			err:    "another trigger takes /a",
		},

		"no kind":               {config: "services: {s: {timeout: 1s}}", err: "one of file, log, http"},
		"two kinds":             {config: "services: {s: {log: {}, file: {path: x}}}", err: "already file"},
		"one file twice":        {config: "services: {s: {file: {path: x}}, r: {file: {path: ./x}}}", err: "same file"},
		"concurrency on a file": {config: "services: {s: {file: {path: x}, concurrency: 2}}", err: "remove concurrency"},
		"a reply from a file":   {config: "services: {s: {file: {path: x}, reply: r/#}}", err: "no response"},

		"a missing certificate":       {config: "connections: {p: {url: 'mqtts://h', tls: {ca: gone.pem}}}", warning: "gone.pem"},
		"an open console":             {config: "console: {listen: ':8480'}", err: "unencrypted"},
		"a console behind proxy":      {config: "console: {listen: '0.0.0.0:8480', behind_proxy: true}"},
		"a console with no host":      {config: "console: {listen: 8480}", err: "host and a port"},
		"a trigger named as the node": {config: cluster + "node: t\n" + plant + screen + onAll, err: "a session of node t"},
		"a trigger named as a share": {
			config: cluster + "node: a\n" + plant + screen + "triggers: {t: {topic: $share/g/a, service: s}, t_a: {topic: b, service: s}}", err: "trigger t_a would share",
		},
		"a single session":        {config: cluster + "connections: {p: {url: 'mqtt://h', single_session: true}}", err: "remove single_session"},
		"commit_every":            {config: cluster + "commit_every: 5s\n", err: "commit_every spares the disk of a lone node"},
		"a file on any node":      {config: cluster + plant + onAll + "services: {s: {file: {path: x}}}", err: "run_on"},
		"a file of a local topic": {config: cluster + "broker: {}\n" + onAll + "services: {s: {file: {path: x}}}"},
		"shared partitions":       {config: cluster + plant + screen + "triggers: {t: {topic: $share/g/a, partitions: 2, service: s}}", err: "partitions"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var errors, warnings string
			if cfg, err := config.Parse(filepath.Join(t.TempDir(), "sluice.yaml"), []byte(c.config), config.Options{}); err != nil {
				errors = err.Error()
			} else {
				warnings = cfg.Warnings.Error()
			}
			for got, want := range map[*string]string{&errors: c.err, &warnings: c.warning} {
				if !strings.Contains(*got, want) || want == "" && *got != "" {
					t.Errorf("got %q, want %q", *got, want)
				}
			}
		})
	}
}
