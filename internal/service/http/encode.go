package http

import (
	"bytes"
	"net/http"
	"strings"

	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// EncodeWith implements service.Encodes. It sets the headers that say what the
// body is, unless the config has them.
func (c *Config) EncodeWith(k *setting.Checker, e *format.Encoding) {
	c.Body.EncodeWith(k, e)
	if c.Method == http.MethodGet {
		k.Errorf(e.Element.At("encode"), "a GET has no body to encode; remove encode, or use POST")
	}
	if traits := e.Encode.Traits(); c.Batch > 0 && !traits.Lines && !traits.AnyValue {
		k.Errorf(c.At("batch"), "%s holds one value, so calls cannot be batched; remove batch, or encode as lines, such as jsonl",
			e.Encode.Name())
	}
	// HTTP's name for zlib is deflate (RFC 9110, section 8.4.1.2).
	coding := strings.Replace(e.Compression, "zlib", "deflate", 1)
	for name, text := range map[string]string{"Content-Type": e.ContentType(), "Content-Encoding": coding} {
		if text != "" && c.fixed[name] == nil {
			c.fixed[name] = []string{text}
		}
	}
}

// gatherEncoded is gather for a service with `encode`. If a call cannot be encoded,
// the batch fails, and delivery halves it to find that call.
func (c *Config) gatherEncoded(calls []message.Call, first []byte) (body []byte, n int, err error) {
	calls = calls[:min(len(calls), c.Batch)]
	items, lines := make([]value.Value, 0, len(calls)), c.Encoding().Encode.Traits().Lines
	var filled []byte
	for size := 0; n < len(calls) && size < maxBatchBody; n++ {
		if filled, err = c.fill(filled[:0], &calls[n]); err != nil || !bytes.Equal(filled, first) {
			break
		}
		v, err := c.Value(&calls[n])
		if err != nil {
			return nil, 0, err
		}
		size += len(calls[n].Value.Data)
		if lines && v.Kind() == value.KindList {
			items = append(items, v.Items()...)
		} else {
			items = append(items, v)
		}
	}
	body, err = c.Encode(value.List(items))
	return body, n, err
}
