package scenario

import (
	"errors"
	"fmt"

	"sluice/internal/config"
	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service/command"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// elided stands for fixed text that is not shown.
const elided = "…"

// templated is a kind of service that has templates, which it lists by key.
type templated interface {
	Templates() setting.Map[*expression.Template]
}

// delivery is a call as a service would take it.
type delivery struct {
	call   message.Call
	value  value.Value
	filled []Filled
}

// Filled is what one of a service's templates gave.
type Filled struct {
	Key string `json:"key"`
	// Text shows only the filled-in parts where the rest may hold a secret.
	Text string `json:"text"`

	whole string
}

// deliver does what a service does before any I/O, and gives its rejection.
func deliver(kind config.Kind, c *message.Call) (*delivery, error) {
	d := new(delivery)
	if err := d.call.Unmarshal(c.Marshal()); err != nil {
		return nil, err
	}
	var err error
	if d.value, err = value.FromDatum(d.call.Value); err != nil {
		return nil, err
	}
	if kind, ok := kind.(templated); ok {
		for _, t := range kind.Templates() {
			text, err := t.Value.Fill(nil, c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", t.Name, err)
			}
			d.filled = append(d.filled, Filled{Key: t.Name, Text: shown(t.Name, t.Value, string(text), c), whole: string(text)})
		}
	}
	for _, p := range kind.Placeholders() {
		if result, _ := c.Placeholder(p.Source()); result.Form == message.Failed {
			return nil, errors.New(string(result.Data))
		}
	}
	if kind, ok := kind.(*command.Config); ok {
		return d, d.order(kind)
	}
	return d, nil
}

// order fills in a command's device and modules. One that sends nothing has
// them empty.
func (d *delivery) order(kind *command.Config) error {
	fields, err := kind.Describe(&d.call)
	for _, f := range fields {
		d.filled = append(d.filled, Filled{Key: f.Name, Text: f.Value, whole: f.Value})
	}
	return err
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
	parts := []byte(elided)
	for _, p := range t.Placeholders() {
		result, _ := c.Placeholder(p.Source())
		parts = append(append(parts, result.Data...), elided...)
	}
	return string(parts)
}
