package service

import (
	"fmt"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/setting"
)

// Elided stands for fixed text that is not shown.
const Elided = "…"

// Prepared is what a service makes of a call before any I/O.
type Prepared struct {
	Filled []Filled
	// Points are the values that the call sets.
	Points []point.Assignment
	// Publication is what the call publishes on the connection of Traits.Publishes, or nil.
	Publication *message.Publication
}

// Filled is what one of a service's templates gave.
type Filled struct {
	Key string `json:"key"`
	// Text shows only the filled-in parts where the rest may hold a secret.
	Text string `json:"text"`
	// Whole is for comparing, never for showing.
	Whole string `json:"-"`
}

// Describe fills in templates for a call. rejection is what the kind's own
// preparation gave. A template's error comes first, since it can name its key.
func Describe(templates Templates, call *message.Call, rejection error) (Prepared, error) {
	var p Prepared
	for _, t := range templates {
		text, err := t.Value.Fill(nil, call)
		if err != nil {
			return p, fmt.Errorf("%s: %w", t.Name, err)
		}
		p.Filled = append(p.Filled, Filled{Key: t.Name, Text: shown(t.Name, t.Value, string(text), call), Whole: string(text)})
	}
	return p, rejection
}

// shown is what may be printed of a filled template. The fixed text of a header,
// an argument or a URL often holds a key.
func shown(key string, t *expression.Template, text string, c *message.Call) string {
	switch {
	case key == "topic" || key == "path" || key == "key":
		return text
	case key == "url" && len(t.Placeholders()) > 0 && !setting.HoldsKey(setting.Redact(t.Sample("/"))):
		return setting.Redact(text)
	}
	parts := []byte(Elided)
	for _, p := range t.Placeholders() {
		result, _ := c.Placeholder(p.Source())
		parts = append(append(parts, result.Data...), Elided...)
	}
	return string(parts)
}
