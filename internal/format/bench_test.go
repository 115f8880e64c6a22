package format_test

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/format/formattest"
	"sluice/internal/value"
)

const telemetry = `{"device":"d17","seq":17,"ts":1700000000017,"temp":24.59,"hum":45.1,"status":"ok","site":"north","rssi":-60}`

// BenchmarkDecode shows by its MB/s that no shape or size costs more than its bytes.
func BenchmarkDecode(b *testing.B) {
	wide := func(n int) string {
		fields := make([]string, n)
		for i := range fields {
			fields[i] = fmt.Sprintf(`"sensor%d":%d.5`, i, i)
		}
		return "{" + strings.Join(fields, ",") + "}"
	}
	repeated := func(item string, size int) string {
		return "[" + strings.Repeat(item+",", size/(len(item)+1)) + item + "]"
	}
	parsed, _ := value.ParseJSON([]byte(telemetry))
	const proto = "{protobuf: {file: telemetry.proto, message: Telemetry}}"
	encoded := func(choice string) string {
		payload, err := formattest.Encoder(b, "encode: "+choice).Append(nil, parsed)
		if err != nil {
			b.Fatal(err)
		}
		return string(payload)
	}
	for _, c := range [][3]string{
		{"small", "json", telemetry},
		{"wide 4KiB", "json", wide(230)},
		{"wide 1MiB", "json", wide(48_000)},
		{"list 1MiB", "json", repeated(telemetry, 1<<20)},
		{"list 10MiB", "json", repeated(telemetry, 10<<20)},
		{"deep 1MiB", "json", repeated(strings.Repeat(`{"a":`, 100)+"1"+strings.Repeat("}", 100), 1<<20)},
		{"escaped 1MiB", "json", repeated(`"Außen \"21 °C\"\n"`, 1<<20)},
		{"small", "cbor", encoded("cbor")},
		{"small", "xml", `<m><device>d17</device><seq>17</seq><ts>1700000000017</ts><temp>24.59</temp><hum>45.1</hum><status>ok</status><site>north</site><rssi>-60</rssi></m>`},
		{"small", "csv", "device,seq,ts,temp,hum,status,site,rssi\nd17,17,1700000000017,24.59,45.1,ok,north,-60\n"},
		{"small", "influx", `m,device=d17,site=north seq=17i,temp=24.59,hum=45.1,status="ok",rssi=-60i 1700000000017000000`},
		{"small", "msgpack", encoded("msgpack")},
		{"small", proto, encoded(proto)},
		{"small", "form", "m1=10&m2=20&t=1770798400"},
		{"small", "number", "24.59"},
	} {
		b.Run(strings.TrimPrefix(strings.Split(c[1], ":")[0], "{")+" "+c[0], func(b *testing.B) {
			d, payload := formattest.Decoder(b, "decode: "+c[1]), []byte(c[2])
			b.SetBytes(int64(len(payload)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := d.Decode(payload); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
