package config_test

import (
	"slices"
	"testing"

	"sluice/internal/config"
)

func TestARemovedTriggerKeepsItsFormatAndFollowsARenamedService(t *testing.T) {
	t.Parallel()
	for keys, format := range map[string]string{
		`topic: a, service: old`:                          "bytes",
		`topic: a, decode: csv, send: {to: old}`:          "csv",
		`schedule: {every: 1m}, send: {to: [old]}`:        "json",
		`on: points.p.changed, stages: [send: {to: old}]`: "json",
	} {
		text := "{broker: {}, points: {p: {}}, services: {old: {log: {}}, new: {log: {}}}, triggers: {t: {" + keys + "}}}"
		c, err := config.Parse("sluice.yaml", []byte(text), config.Options{})
		if err != nil {
			t.Fatalf("%s: %v", keys, err)
		}
		stored := config.Stages(&c.Triggers[0].Value, func(_, _ string) string { return "id" })
		removed := c.Removed(map[string]string{"gone": stored}, func(_, id string) string {
			return map[string]string{"id": "new"}[id]
		})["gone"]
		if removed.Err != nil {
			t.Fatalf("%s: %v", keys, removed.Err)
		}
		name, services := removed.Trigger.Decode.Name(), removed.Trigger.Services()
		if name != format || !slices.Equal(services, []string{"new"}) {
			t.Errorf("%s: decodes %s and calls %v; want %s and new", keys, name, services, format)
		}
	}
}
