// Package xml is the format `xml`. An element is a field, an attribute is a field
// whose name starts with @, and text beside either is the field #text.
package xml

import (
	"sluice/internal/format/codec"
	"sluice/internal/setting"
	"sluice/internal/value"
)

const textField = "#text"

// Format is the options of `xml`.
type Format struct {
	setting.Place
	Lists       []string `yaml:"lists" doc:"For decode: the elements that are a list even when there is only one."`
	Numbers     bool     `yaml:"numbers" doc:"For decode: read text that is plainly a number as a number."`
	Root        string   `yaml:"root" doc:"For encode: the element to put around the value. By default, the value is an object whose one field is the root."`
	Declaration bool     `yaml:"declaration" default:"true" doc:"For encode: whether the document starts with <?xml …?>."`
}

// Check refuses options that would do nothing.
func (f *Format) Check(k *setting.Checker, use codec.Use) {
	codec.OnlyFor(k, f.Place, use, codec.Decoding, "lists", "numbers")
	codec.OnlyFor(k, f.Place, use, codec.Encoding, "root", "declaration")
	if f.Has("root") && !isName(f.Root) {
		k.Errorf(f.At("root"), "%v", errName(f.Root))
	}
}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{Gives: value.KindObject, Text: true, ContentType: "application/xml"}
}

// NewDecoder gives a decoder.
func (f *Format) NewDecoder(o codec.Options) codec.Decoder { return &decoder{Format: f, options: o} }

// NewEncoder gives an encoder.
func (f *Format) NewEncoder(o codec.Options) codec.Encoder {
	e := &encoder{Format: f, charset: "UTF-8"}
	if o.Charset != "" {
		e.charset = codec.CharsetName(o.Charset)
	}
	return e
}
