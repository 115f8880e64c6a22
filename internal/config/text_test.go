package config_test

import (
	"strings"
	"testing"

	"sluice/internal/config"
)

func TestTextThatWouldNotBeReadAsMeant(t *testing.T) {
	t.Parallel()
	const head = "broker: {listen: ['mqtt://127.0.0.1:1883']}\npoints: {t: {}}\n"
	service := func(kind string) string { return "services: {s: {" + kind + "}}" }
	for src, want := range map[string]string{
		service(`file: {path: "C:\temp\new.jsonl"}`):                               `\t as an escape`,
		service(`file: {path: "out\new.jsonl"}`):                                   `\n as an escape`,
		service(`file: {path: "\\nas\files\a.jsonl"}`):                             `\f as an escape`,
		service(`exec: {command: ["C:\x64\run.exe"]}`):                             `\x as an escape`,
		service(`http: {url: "https://a/", tls: {ca: "certs\root.pem"}}`):          `\r as an escape`,
		service(`mqtt: {topic: "plant\test"}`):                                     `\t as an escape`,
		`data_dir: "data\backlog"`:                                                 `\b as an escape`,
		service(`file: {path: 'C:\temp\new.jsonl'}`):                               "",
		service(`file: {path: "C:\\temp\\new.csv", format: csv, separator: "\t"}`): "",
		service(`log: {text: "T:\t{{ value }}\n"}`):                                "",

		service(`http: {url: "http://a/", token: "{{ points.t.value }}"}`):                        "token is not a template",
		service(`http: {url: "http://a/", headers: {a: "{{ topic }}"}, username: "{{ topic }}"}`): "username is not a template",
		service(`http: {url: "http://a/", username: "{{ topic }}", headers: {a: "{{ topic }}"}}`): "username is not a template",
		service(`file: {path: a.csv, format: csv, columns: ["{{ key }}"]}`):                       "columns is not a template",
		"triggers: {a: {topic: 'plant/{{ id }}', service: s}}\n" + service("log: {}"):             "topic is not a template",
		service(`http: {url: "http://a/{{ topic }}", headers: {a: &a "{{ topic }}", b: *a}}`):     "",
		service(`http: {url: "http://a/", username: a, password: "x{{y"}`):                        "",
		"tests: [{name: 'fills {{ topic }}', steps: [{advance: 1s}]}]":                            "",
	} {
		_, err := config.Parse("sluice.yaml", []byte(head+src), config.Options{})
		if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s\ngot %v; want %q", src, err, want)
		}
	}
}
