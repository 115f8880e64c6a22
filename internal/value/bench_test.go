package value

import (
	"testing"

	"github.com/tidwall/gjson"
	"github.com/valyala/fastjson"
)

const telemetry = `{"device":"d17","seq":17,"ts":1700000000017,"temp":24.59,"hum":45.1,"status":"ok","site":"north","rssi":-60}`

// BenchmarkJSON validates a message and reads three of its fields.
func BenchmarkJSON(b *testing.B) {
	payload := []byte(telemetry)
	for name, read := range map[string]func() bool{
		"scanner": func() func() bool {
			d := new(Decoder)
			return func() bool {
				v, err := d.JSON(payload)
				device, _ := v.Get("device")
				seq, _ := v.Get("seq")
				temp, _ := v.Get("temp")
				return err == nil && device.Str() != "" && seq.Int() > 0 && temp.Float() > 20
			}
		}(),
		"fastjson": func() func() bool {
			var p fastjson.Parser
			return func() bool {
				v, err := p.ParseBytes(payload) // It takes bad numbers and escapes.
				return err == nil && fastjson.ValidateBytes(payload) == nil &&
					v.GetStringBytes("device") != nil && v.GetInt64("seq") > 0 && v.GetFloat64("temp") > 20
			}
		}(),
		"gjson": func() bool {
			return gjson.Valid(telemetry) && gjson.Get(telemetry, "device").Str != "" &&
				gjson.Get(telemetry, "seq").Int() > 0 && gjson.Get(telemetry, "temp").Num > 20
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if !read() {
					b.Fatal("the message was misread")
				}
			}
		})
	}
}
