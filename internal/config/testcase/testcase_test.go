package testcase_test

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/config/testcase"
	"sluice/internal/setting"
)

func TestCheck(t *testing.T) {
	t.Parallel()
	for yaml, want := range map[string]string{
		"start: 2030-01-01 12:00:00+0100\nsteps: [{expect_none: out}]": "<nil>",
		"steps: [{advance: 1s}]":                                                    "cannot fail",
		"start: today\nsteps: [{expect_none: out}]":                                 "start must be a time",
		"steps: [{advance: 1s, expect_none: out}]":                                  "a dash of its own",
		"steps: [{publish: {topic: a/+}}]":                                          "t.yaml:2:27",
		"steps: [{publish: {topic: a, hex: F}}]":                                    "not hex",
		"steps: [{publish: {topic: a, hex: FF, payload: x}}]":                       "one payload",
		"steps: [{set: {boiler: 1}}]":                                               "boiler",
		"steps: [{expect_none: otu}]":                                               "otu",
		"steps: [{expect: {value: 1}}]":                                             "exactly one of",
		"steps: [{expect: {service: out, topic: state}}]":                           "goes under filled",
		"steps: [{expect: {service: out, error: x}}]":                               "error does not go with service",
		"steps: [{expect: }]":                                                       "exactly one of",
		"steps: [{expect_none: []}]":                                                "names nothing",
		"steps: [{expect_none: [out, state]}, {expect: {topic: state, payload: }}]": "<nil>",
	} {
		k := setting.NewChecker(".")
		k.Declare("service", "out")
		k.Declare("topic", "state")
		var c testcase.Config
		setting.Decode(setting.Parse("t.yaml", []byte("name: it\n"+yaml), k), &c, k)
		c.Check(k)
		if got := fmt.Sprint(k.Err(), k.Warnings()); !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", yaml, got, want)
		}
	}
}
