// Package codec is what a kind of format implements, and the helpers that the
// kinds share. The table of kinds is in package format.
package codec

import (
	"errors"

	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// Format is the config of one kind of format.
type Format interface {
	Traits() Traits
	// NewDecoder gives a decoder for one goroutine.
	NewDecoder(o Options) Decoder
}

// Checked is a Format whose options need more checks than their tags give, or
// that reads files.
type Checked interface {
	Check(k *setting.Checker, use Use)
}

// Subscribed is a Format that needs certain topics, and checks a trigger's filters, which stand at a position.
type Subscribed interface {
	CheckFilters(k *setting.Checker, filters []string, at setting.Pos)
}

// Ignored is the error for a valid message that has no value. It is no dead letter. The text says why.
type Ignored string

func (why Ignored) Error() string { return string(why) }

// Use says in which direction a format is used.
type Use uint8

// The directions.
const (
	Decoding Use = iota
	Encoding
)

// OnlyFor refuses the options keys at place, unless the format is used in the direction they are for.
func OnlyFor(k *setting.Checker, place setting.Place, use, meant Use, keys ...string) {
	for _, key := range keys {
		if use != meant && place.Has(key) {
			k.Errorf(place.At(key), "%s has no effect on %s; remove it", key, [...]string{"decode", "encode"}[use])
		}
	}
}

// Encodable is a Format that also works for `encode`.
type Encodable interface {
	// NewEncoder gives an encoder for one goroutine.
	NewEncoder(o Options) Encoder
}

// Traits is what other packages may know of a kind.
type Traits struct {
	// Gives is the kind of every decoded value, or KindNull if that is up to the payload.
	Gives value.Kind
	// Text means that payloads are text, so `charset` applies.
	Text bool
	// Lines means that a list is encoded as a line for each item, so that a batch
	// of values can be encoded as one list.
	Lines bool
	// Headed means that the lines follow a header, so payloads cannot be joined.
	Headed bool
	// AnyValue means that the format holds lists and objects of any shape.
	AnyValue bool
	// Typed means that the format has bytes, times and floats of its own, which a
	// value would lose on its way through JSON.
	Typed bool
	// EmptyHasValue means that an empty payload is decoded, and not taken as null.
	EmptyHasValue bool
	// Stateful means that the decoder is a State and needs the message's topic, so
	// only a trigger can use it.
	Stateful bool
	// Publishes means that the decoder may use Input.Publish.
	Publishes bool
	// ContentType is the media type of an encoded payload.
	ContentType string
}

// Options are the settings around a format that bear on it.
type Options struct {
	// DecimalComma is a trigger's `decimal: ","`.
	DecimalComma bool
	// Charset is the element's `charset`, or empty. A kind still reads and writes
	// UTF-8, which package format converts.
	Charset string
}

// Input is one payload to decode. A stateless kind reads only Payload.
type Input struct {
	// Payload is decompressed, and converted from its charset.
	Payload []byte
	// IsText means that the payload was text already, so a charset that it declares no longer applies.
	IsText bool
	Topic  string
	// Arrival is when the message came, in Unix nanoseconds.
	Arrival int64
	// Replay is set for a dead letter, which comes again and out of order.
	Replay bool
	// Publish takes messages that the decoder wants published on the trigger's
	// connection, such as a request for a rebirth. It may append even if it fails.
	Publish []message.Publication
	// Implied takes messages that follow from this one, such as the deaths of an edge
	// node's devices. The trigger handles them next, as if they had arrived.
	Implied []message.Message
}

// Decoder turns payloads into values.
type Decoder interface {
	// Decode gives a value that may point into the payload and the decoder, and
	// holds until the next Decode.
	Decode(in *Input) (value.Value, error)
}

// State is a Decoder that remembers earlier messages. The trigger stores it
// together with its position.
type State interface {
	Decoder
	// Dirty reports whether the state has changed since Append.
	Dirty() bool
	// Append adds the whole state to dst, or the changes since the last Append.
	Append(dst []byte, whole bool) []byte
	// Read applies what Append wrote. A whole state is read into a new decoder.
	Read(r *wire.Reader)
}

// Encoder turns values into payloads.
type Encoder interface {
	// Append adds v's payload to dst, or says why this format cannot hold v.
	Append(dst []byte, v value.Value) ([]byte, error)
}

// MaxEncoded bounds a payload in a format that repeats names or cells, and so can
// be far larger than its value. It is the most that an MQTT packet holds.
const MaxEncoded = 256 << 20

// ErrTooLarge is the error for a payload past MaxEncoded.
var ErrTooLarge = errors.New("the payload would be larger than the limit of 256 MiB; send the value in parts")

// EncoderFunc is an Encoder with no memory of its own.
type EncoderFunc func(dst []byte, v value.Value) ([]byte, error)

// Append calls f.
func (f EncoderFunc) Append(dst []byte, v value.Value) ([]byte, error) { return f(dst, v) }

// DecoderFunc is a Decoder with no memory of its own.
type DecoderFunc func(payload []byte) (value.Value, error)

// Decode calls f.
func (f DecoderFunc) Decode(in *Input) (value.Value, error) { return f(in.Payload) }
