package file

import (
	"strings"

	"sluice/internal/format"
	"sluice/internal/setting"
)

// EncodeWith implements service.Encodes. Each call's payload is written as with
// format: raw, except that a table has its header only once, as with format: csv.
func (c *Config) EncodeWith(k *setting.Checker, e *format.Encoding) {
	if c.Has("format") && c.Format != "raw" {
		k.Errorf(c.At("format"), "format and encode both say how a call is written; keep one")
	}
	if e.Encode.Traits().Headed {
		c.Format, c.Dialect = "csv", e.Encode.CSV.Dialect
		if !e.GivesText() || !e.Encode.CSV.Guard {
			k.Errorf(e.Element.At("encode"), "a csv file with a header is plain UTF-8, with its guard; "+
				"set bom: true for Excel, or header: false")
		}
		return
	}
	c.Body.EncodeWith(k, e)
	c.Format = "raw"
	if c.binary() && e.Compression == "" && e.Charset != "" {
		k.Errorf(e.Element.At("charset"), "lines in %s cannot be appended to a file; use another charset", e.Charset)
	}
}

// binary reports whether payloads are encoded as something that a line feed would break.
func (c *Config) binary() bool {
	e := c.Encoding()
	return e != nil && (!e.Encode.Traits().Text || e.Compression != "" || strings.Contains(e.Charset, "16"))
}
