package script

import (
	"errors"
	"slices"

	"sluice/internal/value"
)

const decodeUplink = "decodeUplink"

// olderStyle is a way to write a LoRaWAN decoder from before decodeUplink. Calling
// it by that name lets one expression serve a fleet with codecs of all styles.
type olderStyle struct {
	function string
	// parameters are the fields of decodeUplink's input that the function takes.
	parameters []string
}

func findOlderStyle(functions []string) *olderStyle {
	switch {
	case slices.Contains(functions, decodeUplink):
		return nil
	case slices.Contains(functions, "Decoder"): // The Things Network V2
		return &olderStyle{"Decoder", []string{"bytes", "fPort"}}
	case slices.Contains(functions, "Decode"): // ChirpStack v3
		return &olderStyle{"Decode", []string{"fPort", "bytes", "variables"}}
	}
	return nil
}

func (o *olderStyle) decodeUplink(c *Config, args []value.Value, s Surroundings) (value.Value, error) {
	if len(args) == 0 || args[0].Kind() != value.KindObject {
		return value.Null(), errors.New("decodeUplink() takes an object; write {bytes: …, fPort: …}")
	}
	spread := make([]value.Value, len(o.parameters))
	for i, name := range o.parameters {
		spread[i], _ = args[0].Get(name)
		if name == "variables" && spread[i].IsNull() {
			spread[i] = value.Object(nil)
		}
	}
	data, err := c.Call(o.function, spread, s)
	if err != nil {
		return value.Null(), err
	}
	return value.Object([]value.Field{{Name: "data", Value: data}}), nil
}
