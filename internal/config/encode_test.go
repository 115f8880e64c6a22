package config_test

import (
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/message"
	"sluice/internal/value"
)

func TestEncodeWorksOrIsRefusedOnEachService(t *testing.T) {
	t.Parallel()
	const document = `<?xml version="1.0" encoding="UTF-8"?>` + "\n<a>&lt;</a>"
	for service, want := range map[string]string{
		`kafka: {brokers: ["127.0.0.1:9092"], topic: a}`: document,
		`exec: {command: [cat]}`:                         document,
		`exec: {command: [cat], persistent: true}`:       "remove encode, or persistent",
		`log: {}`: "sends no payload",
		`http: {url: "http://127.0.0.1/", method: GET}`: "a GET has no body",
		`http: {url: "http://127.0.0.1/", batch: 9}`:    "cannot be batched",
		`file: {path: a, format: csv}`:                  "keep one",
	} {
		c, err := config.Parse("sluice.yaml", []byte("services: {s: {encode: xml, "+service+"}}"), config.Options{})
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v; want %q", service, err, want)
			}
			continue
		}
		v := value.Object([]value.Field{{Name: "a", Value: value.String("<")}})
		p, err := c.Services[0].Value.Kind().Prepare(&message.Call{Value: v.Datum()})
		if err != nil || p.Filled[len(p.Filled)-1].Whole != want {
			t.Errorf("%s: got %v, %v; want %q", service, p.Filled, err, want)
		}
	}
}
