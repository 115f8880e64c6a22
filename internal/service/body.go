package service

import (
	"fmt"

	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Encodes is a Kind that sends a payload, and so takes `encode`.
type Encodes interface {
	// EncodeWith follows Check, and takes checked settings that name a format.
	EncodeWith(k *setting.Checker, e *format.Encoding)
}

// Body makes the payloads of calls. A kind's config embeds it, and so is Encodes.
// Its methods may be used by any goroutine.
type Body struct {
	encoding *format.Encoding
	// typed is set for a format that has bytes and times of its own. A call's value is
	// stored as JSON, which makes text of them, so the trigger adds it as CBOR too.
	typed *expression.Program
}

// EncodeWith implements Encodes.
func (b *Body) EncodeWith(k *setting.Checker, e *format.Encoding) {
	b.encoding = e
	if e.Encode.Traits().Typed {
		o := expression.Options{Vars: expression.ServiceVars}
		b.typed = expression.CompileText(`encode(value, "cbor")`, e.Element.At("encode"), o, k)
	}
}

// Encoding gives the settings, or nil if the service has no `encode`.
func (b *Body) Encoding() *format.Encoding { return b.encoding }

// PlaceholdersWith lists the expressions of templates, and any that the payload needs.
func (b *Body) PlaceholdersWith(templates Templates) []*expression.Program {
	if b.typed != nil {
		return append(Placeholders(templates), b.typed)
	}
	return Placeholders(templates)
}

// Payload is what to send for a call. Its error is a rejection.
func (b *Body) Payload(call *message.Call) ([]byte, error) {
	if b.encoding == nil {
		return call.Body(), nil
	}
	v, err := b.Value(call)
	if err != nil {
		return nil, err
	}
	return b.Encode(v)
}

// Encode is Payload for a value, and needs an Encoding.
func (b *Body) Encode(v value.Value) ([]byte, error) {
	payload, err := b.encoding.Append(nil, v)
	if err != nil {
		return nil, message.Rejection(err)
	}
	return payload, nil
}

// Value is the value of a call, in memory of its own or the call's. Its error is a rejection.
func (b *Body) Value(call *message.Call) (v value.Value, err error) {
	var typed message.Datum
	if b.typed != nil {
		typed, _ = call.Placeholder(b.typed.Source()) // A call from before an edit has none.
	}
	if typed.Form == message.Bytes && len(typed.Data) > 0 {
		v, err = format.ParseCBOR(typed.Data)
	} else {
		v, err = value.FromDatum(call.Value)
	}
	if err != nil {
		return v, message.Rejection(err)
	}
	return v, nil
}

// Describe is the function Describe, with an encoded payload as one more part.
func (b *Body) Describe(templates Templates, call *message.Call, rejection error) (Prepared, error) {
	p, err := Describe(templates, call, rejection)
	if err != nil || b.encoding == nil {
		return p, err
	}
	payload, err := b.Payload(call)
	text := string(payload)
	if !b.encoding.GivesText() {
		text = fmt.Sprintf("hex %x", payload)
	}
	p.Filled = append(p.Filled, Filled{Key: PayloadKey, Text: text, Whole: string(payload)})
	return p, err
}

// PayloadKey is the key of an encoded payload in Prepared.Filled.
const PayloadKey = "payload"
