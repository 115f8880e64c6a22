package format

import (
	"bytes"
	"errors"
	"fmt"

	"sluice/internal/format/cbor"
	"sluice/internal/format/codec"
	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Decoding is the settings that say how a payload is read. An element inlines it.
type Decoding struct {
	Element     setting.Place
	Decode      Choice `yaml:"decode" doc:"How the payload becomes value: a format's name, or a mapping from it to its options. Default: bytes; json for events and HTTP points."`
	Charset     string `yaml:"charset" doc:"The character set of text, such as latin1, windows-1252, shift_jis or utf-16. Default: utf-8."`
	Compression string `yaml:"compression" choice:"gzip,zlib,zstd" doc:"How the payload is compressed, if it is."`

	charset *charset
	limit   int
}

// CheckDecoding completes the settings, with the format preset if none is chosen.
func (d *Decoding) CheckDecoding(k *setting.Checker, preset string) {
	if d.Decode.refused {
		preset = "json" // it gives any value and takes a charset, so no further errors follow
	}
	if !d.Decode.Given() {
		d.Decode = Named(preset)
	}
	d.Decode.check(k, codec.Decoding)
	d.charset = d.Decode.checkCharset(k, d.Charset, d.Element.At("charset"))
	if d.Compression != "" {
		d.limit = k.MessageLimit
		d.Element.Node().DependOn(fmt.Sprint(d.limit))
	}
}

// CheckSubscribed is CheckDecoding for a trigger with these topic filters, which stand at a position.
func (d *Decoding) CheckSubscribed(k *setting.Checker, preset string, filters []string, at setting.Pos) {
	d.CheckDecoding(k, preset)
	if subscribed, ok := d.Decode.format.(codec.Subscribed); ok {
		subscribed.CheckFilters(k, filters, at)
	}
}

// CheckStateless is CheckDecoding for a reader that is not a trigger, and so has
// no topic and stores no state.
func (d *Decoding) CheckStateless(k *setting.Checker, preset string) {
	d.CheckDecoding(k, preset)
	if d.Decode.Traits().Stateful {
		k.Errorf(d.Element.At("decode"), "%s depends on earlier messages, so only a trigger with a topic can decode it", d.Decode.name)
	}
}

// ParseDecoding reads the settings from a command's flags, each written as in a
// config. An empty one is left out, and the format is then json.
func ParseDecoding(decode, charset, compression string) (*Decoding, error) {
	k, n := setting.NewChecker("."), &setting.Node{Kind: setting.Mapping}
	for _, flag := range [][2]string{{"decode", decode}, {"charset", charset}, {"compression", compression}} {
		if given := setting.Parse("", []byte(flag[1]), k); given != nil && flag[1] != "" {
			n.Fields = append(n.Fields, setting.Field{Name: flag[0], Value: given})
		}
	}
	d := new(Decoding)
	setting.Decode(n, d, k)
	d.CheckDecoding(k, "json")
	if problems, ok := errors.AsType[setting.Problems](k.Err()); ok {
		return nil, errors.New(problems[0].Message)
	}
	return d, nil
}

// Gives is the kind of every decoded value, or KindNull if that is up to the payload.
func (d *Decoding) Gives() value.Kind { return d.Decode.Traits().Gives }

// Converts reports whether the payload is converted before it is decoded. A
// service must then get the value, and not the payload as it came.
func (d *Decoding) Converts() bool { return d.charset != nil || d.Compression != "" }

// DecodingFingerprint changes when the settings could read a payload differently.
func (d *Decoding) DecodingFingerprint() string {
	return d.Decode.Fingerprint() + d.Charset + d.Compression
}

// Decoder turns payloads into values. It belongs to one goroutine.
type Decoder struct {
	settings *Decoding
	kind     codec.Decoder
	input    codec.Input
	// inflated and converted are scratch buffers, reused between payloads.
	inflated  inflater
	converted value.Scratch[[]byte]
}

// NewDecoder makes a decoder for checked settings. With comma, numbers in text
// have a decimal comma.
func (d *Decoding) NewDecoder(comma bool) *Decoder {
	return &Decoder{settings: d, kind: d.Decode.format.NewDecoder(codec.Options{DecimalComma: comma, Charset: d.Charset})}
}

// NewDecoder makes a decoder for the kind of that name, with no options.
func NewDecoder(name string) *Decoder {
	return (&Decoding{Decode: Named(name)}).NewDecoder(false)
}

// ParseCBOR reads one CBOR item. Text points into data.
func ParseCBOR(data []byte) (value.Value, error) {
	return new(cbor.Format).NewDecoder(codec.Options{}).Decode(&codec.Input{Payload: data})
}

// State is what the trigger must store for this decoder, or nil if it has none.
func (d *Decoder) State() codec.State {
	state, _ := d.kind.(codec.State)
	return state
}

// DecodeMessage is Decode for a trigger's message, which arrived at that time in
// Unix nanoseconds. A dead letter that comes again is a replay.
func (d *Decoder) DecodeMessage(m *message.Message, arrival int64, replay bool) (value.Value, error) {
	in := &d.input
	in.Topic, in.Arrival, in.Replay, in.Publish, in.Implied = m.Topic, arrival, replay, in.Publish[:0], nil
	return d.Decode(m.Payload)
}

// DecodeValue is Decode for the bytes or the text in a value.
func (d *Decoder) DecodeValue(encoded value.Value) (value.Value, error) {
	d.input.IsText = !encoded.IsBinary() && !d.settings.Converts()
	return d.Decode(encoded.Bytes())
}

// Publications are what the last DecodeMessage, even a failed one, wants
// published on the trigger's connection.
func (d *Decoder) Publications() []message.Publication { return d.input.Publish }

// Implied are the messages that follow from the last DecodeMessage.
func (d *Decoder) Implied() []message.Message { return d.input.Implied }

// Decode gives the payload's value, which is null for an empty one. The value
// points into the payload and into d, and holds until the next Decode.
func (d *Decoder) Decode(payload []byte) (v value.Value, err error) {
	if len(payload) > 0 && d.settings.Converts() {
		if payload, err = d.convert(payload); err != nil {
			return value.Null(), err
		}
	}
	if len(payload) == 0 && !d.settings.Decode.Traits().EmptyHasValue {
		return value.Null(), nil
	}
	d.input.Payload = payload
	v, err = d.kind.Decode(&d.input)
	d.input.Payload = nil
	if err != nil {
		return value.Null(), d.explain(payload, err)
	}
	return v, nil
}

// convert decompresses a payload, and converts it to UTF-8.
func (d *Decoder) convert(payload []byte) (_ []byte, err error) {
	s := d.settings
	if s.Compression != "" {
		if payload, err = d.inflated.inflate(s.Compression, payload, s.limit); err != nil {
			return nil, err
		}
	}
	if s.charset == nil {
		return payload, nil
	}
	if err := compressed(payload); err != nil && s.Compression == "" {
		return nil, err
	}
	text := d.converted.For(len(payload))
	*text, err = s.charset.decode((*text)[:0], payload)
	return *text, err
}

// Text gives a payload decompressed and converted from its charset, in memory of its own.
func (d *Decoding) Text(payload []byte) ([]byte, error) {
	if len(payload) == 0 {
		return nil, nil
	}
	return (&Decoder{settings: d}).convert(payload)
}

// explain names the setting that is missing, if the payload shows which it is.
func (d *Decoder) explain(payload []byte, err error) error {
	if missing := compressed(payload); missing != nil && d.settings.Compression == "" {
		return missing
	}
	switch {
	case !d.settings.Decode.Traits().Text || d.settings.charset != nil:
		return err
	case utf16Order(payload) != "":
		return fmt.Errorf("the payload looks like UTF-16 text; set charset: %s", utf16Order(payload))
	case errors.Is(err, value.ErrNotUTF8):
		return fmt.Errorf("%w: %s; set charset to what the sender uses, such as latin1, or use decode: bytes or cbor if it is not text",
			value.ErrNotUTF8, firstInvalid(payload))
	}
	return err
}

// utf16Order names the charset of what starts like UTF-16, or is empty.
func utf16Order(p []byte) string {
	switch {
	case bytes.HasPrefix(p, []byte("\xff\xfe")) || bytes.HasPrefix(p, []byte("\xfe\xff")):
		return "utf-16"
	case len(p) >= 4 && p[0] >= ' ' && p[1] == 0 && p[2] >= '\t' && p[3] == 0:
		return "utf-16le"
	case len(p) >= 4 && p[0] == 0 && p[1] >= ' ' && p[2] == 0 && p[3] >= '\t':
		return "utf-16be"
	}
	return ""
}
