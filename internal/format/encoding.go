package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"

	"sluice/internal/format/codec"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Encoding is the settings that say how a value is written. An element inlines it.
type Encoding struct {
	Element     setting.Place
	Encode      Choice `yaml:"encode" doc:"How the value becomes the payload: a format's name, or a mapping from it to its options. Default: text and bytes as they are, and the rest as JSON."`
	Charset     string `yaml:"charset" doc:"With encode, the character set of text, such as latin1. Default: utf-8."`
	Compression string `yaml:"compression" choice:"gzip,zlib,zstd" doc:"With encode, how the payload is compressed."`

	charset *charset
	// encoders has idle Encoders, so that the settings can be used by many goroutines.
	encoders *sync.Pool
}

// CheckEncoding completes the settings.
func (e *Encoding) CheckEncoding(k *setting.Checker) {
	if !e.Encode.Given() {
		for _, key := range []string{"charset", "compression"} {
			if e.Element.Has(key) && !e.Encode.refused {
				k.Errorf(e.Element.At(key), "%s applies to an encoded payload; add encode, such as encode: json", key)
			}
		}
		return
	}
	if _, ok := e.Encode.format.(codec.Encodable); !ok {
		k.Errorf(e.Element.At("encode"), "%s can only be decoded; choose another format", e.Encode.name)
	}
	e.Encode.check(k, codec.Encoding)
	e.charset = e.Encode.checkCharset(k, e.Charset, e.Element.At("charset"))
	e.encoders = new(sync.Pool)
}

// GivesText reports whether payloads are UTF-8 text.
func (e *Encoding) GivesText() bool {
	return e.Encode.Traits().Text && e.charset == nil && e.Compression == ""
}

// Append is Encoder.Append for a caller that keeps no Encoder. Any goroutine may call it.
func (e *Encoding) Append(dst []byte, v value.Value) ([]byte, error) {
	encoder := e.borrow()
	defer e.encoders.Put(encoder)
	return encoder.Append(dst, v)
}

func (e *Encoding) borrow() *Encoder {
	if idle, ok := e.encoders.Get().(*Encoder); ok {
		return idle
	}
	return e.NewEncoder()
}

// ContentType is the media type of what is encoded, before any compression.
func (e *Encoding) ContentType() string {
	traits := e.Encode.Traits()
	switch {
	case e.charset != nil:
		return traits.ContentType + "; charset=" + codec.CharsetName(e.Charset)
	case strings.HasPrefix(traits.ContentType, "text/"):
		return traits.ContentType + "; charset=utf-8"
	}
	return traits.ContentType
}

// Encoder turns values into payloads. It belongs to one goroutine.
type Encoder struct {
	settings *Encoding
	kind     codec.Encoder
	deflater deflater
}

// NewEncoder makes an encoder for checked settings, or gives nil if they have no `encode`.
func (e *Encoding) NewEncoder() *Encoder {
	kind, ok := e.Encode.format.(codec.Encodable)
	if !ok {
		return nil
	}
	return &Encoder{settings: e, kind: kind.NewEncoder(codec.Options{Charset: e.Charset})}
}

// Append adds v's payload to dst. After an error, dst is as it was.
func (e *Encoder) Append(dst []byte, v value.Value) ([]byte, error) {
	out, err := e.kind.Append(dst, v)
	if err == nil && e.settings.charset != nil {
		out, err = e.settings.charset.encode(dst, bytes.Clone(out[len(dst):]))
	}
	if err == nil && e.settings.Compression != "" {
		out, err = e.compress(dst, bytes.Clone(out[len(dst):]))
	}
	if err != nil {
		return dst, fmt.Errorf("encode: %s: %w", e.settings.Encode.name, err)
	}
	return out, nil
}

func (e *Encoder) compress(dst, payload []byte) ([]byte, error) {
	if e.deflater == nil {
		e.deflater = newDeflater(e.settings.Compression)
	}
	out := bytes.NewBuffer(dst)
	e.deflater.Reset(out)
	_, err := e.deflater.Write(payload)
	err = errors.Join(err, e.deflater.Close())
	e.deflater.Reset(nil)
	return out.Bytes(), err
}
