package scenario

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/trigger"
	"sluice/internal/value"
)

// entry writes an evaluation as an entry of `tests` that expects what happened.
func (s *suite) entry(name string, c *trigger.Config, m *message.Message, given Given, start time.Time, lines []Line) string {
	var b strings.Builder
	step := func(format string, args ...any) { fmt.Fprintf(&b, "    - "+format+"\n", args...) }
	fmt.Fprintf(&b, "- name: %s\n  only: %s\n  start: %s\n  steps:\n", quote(name+" on "+m.Topic), name, start.UTC().Format(time.RFC3339Nano))
	for _, pin := range fieldsOf(given.Pins) {
		step("pin: {%s: %s}", pin.Name, pin.Value.AppendJSON(nil))
	}
	for _, part := range []struct {
		values map[string]value.Value
		format string
	}{{given.Rows, "rows: %s"}, {given.State, "state: {trigger: " + name + ", set: %s}"}, {given.Points, "set: %s"}} {
		if len(part.values) > 0 {
			step(part.format, value.Object(fieldsOf(part.values)).AppendJSON(nil))
		}
	}
	published := publication(m)
	if slices.ContainsFunc(s.config.Programs(c), func(p *expression.Program) bool { return p.Uses("qos") }) {
		published += fmt.Sprint(", qos: ", m.QoS)
	}
	step("publish: {%s}", published)
	var passed time.Duration
	expected := false
	for _, l := range lines {
		if l.Error == "" && l.Stage != "service" {
			continue
		}
		if after, _ := time.ParseDuration(l.After); after > passed {
			step("advance: %v", after-passed)
			passed = after
		}
		switch expected = true; {
		case l.Error != "":
			step("expect: {dead: %s}", name)
		case l.Value == nil || l.Value.Kind() == value.KindBytes:
			step("expect: {service: %s}", l.Name)
		default:
			step("expect: {service: %s, value: %s}", l.Name, l.Value.AppendJSON(nil))
		}
	}
	if !expected {
		step("expect_none: [%s]", strings.Join(c.Services(), ", "))
	}
	return strings.ReplaceAll(b.String(), "${", "$${")
}

func publication(m *message.Message) string {
	keys := []string{"topic: " + quote(m.Topic), "payload: " + quote(string(m.Payload))}
	if !utf8.Valid(m.Payload) {
		keys[1] = fmt.Sprintf("hex: '%x'", m.Payload)
	}
	if m.Retained {
		keys = append(keys, "retained: true")
	}
	props := mqtt.Properties(m.Props)
	var users []string
	for key, text := range props.Users() {
		users = append(users, quote(string(key))+": "+quote(string(text)))
	}
	if len(users) > 0 {
		keys = append(keys, "properties: {"+strings.Join(users, ", ")+"}")
	}
	correlation, _ := props.Bytes(mqtt.CorrelationData)
	for _, p := range [][2]string{
		{"content_type", props.Text(mqtt.ContentType)}, {"response_topic", props.Text(mqtt.ResponseTopic)},
		{"correlation_data", string(correlation)},
	} {
		if p[1] != "" {
			keys = append(keys, p[0]+": "+quote(p[1]))
		}
	}
	return strings.Join(keys, ", ")
}

// quote prefers YAML's single quotes, in which JSON stays readable.
func quote(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
