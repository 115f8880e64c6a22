package plant_test

import (
	"errors"
	"strings"
	"testing"

	"sluice/internal/plant/point"
)

func TestASetMustFitThePoint(t *testing.T) {
	t.Parallel()
	r := run(t, openStore(t), `
points:
  temp: {unit: °C}
  free: {}
  recipe: {type: integer, min: 1, max: 9007199254740993}
  level: {max: 0.5}
  name: {type: string}
  on: {type: bool}`)
	for _, row := range [][3]string{
		{"temp", `"21,5"`, "give a number"}, {"temp", `""`, "give a number"}, {"temp", "21", ""}, {"temp", "21.5", ""},
		{"temp", "true", "give a number"},
		{"free", `"abc"`, ""}, {"free", "7", "give text"},
		{"recipe", "1.5", "whole number"}, {"recipe", "0", "at least 1"}, {"recipe", "2.0", ""},
		{"recipe", "9007199254740993", ""}, {"recipe", "9007199254740994", "at most 9007199254740993"},
		{"level", `"0"`, "give a number"}, {"level", "0.6", "at most 0.5"}, {"level", "0.5", ""},
		{"name", "7", "give text"}, {"name", `""`, ""}, {"on", "1", "true or false"}, {"on", "false", ""},
	} {
		before, err := r.show(row[0]), r.write(row[0], row[1])
		if row[2] == "" && err == nil {
			continue
		}
		if row[2] == "" || !errors.Is(err, point.ErrInvalid) || !strings.Contains(err.Error(), row[2]) || r.show(row[0]) != before {
			t.Errorf("%s to %s: %v, and the point is %s", row[0], row[1], err, r.show(row[0]))
		}
	}
}
