package config_test

import (
	"errors"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/setting"
)

func TestAMistakeInAFormatOrAPathGivesOneError(t *testing.T) {
	t.Parallel()
	for _, row := range []struct{ trigger, service, want string }{
		{"", "file: {}", "path is missing"},
		{"", `file: {path: "./"}`, "path names no file"},
		{"", "file: {path: a}, encode: json., charset: latin1", "is not a format"},
		{"decode: json., where: value.a > 1", "log: {}", "is not a format"},
		{"decode: {csv: {separatr: x}}, charset: latin1, where: 'value[0].a > 1'", "log: {}", "separatr"},
	} {
		text := "broker: {}\nservices: {s: {" + row.service + "}}\ntriggers: {t: {topic: x, service: s, " + row.trigger + "}}"
		_, err := config.Parse("sluice.yaml", []byte(text), config.Options{})
		if problems, _ := errors.AsType[setting.Problems](err); len(problems) != 1 || !strings.Contains(problems[0].Message, row.want) {
			t.Errorf("%s%s: got %v; want only %q", row.trigger, row.service, err, row.want)
		}
	}
}
