package expression

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// telemetry makes messages that differ, so that no branch is always predicted.
func telemetry(temp func(i int) float64) [][]byte {
	payloads := make([][]byte, 1024)
	for i := range payloads {
		payloads[i] = fmt.Appendf(nil, `{"device":"d%d","seq":%d,"ts":%d,"temp":%.2f,"hum":45.1,"status":"ok","site":"north","rssi":-60}`,
			i*7%1000, i*131, 1700000000000+int64(i), temp(i))
	}
	return payloads
}

func hot(i int) float64 { return 20.01 + float64(i*37%1000)/100 }

// router decodes, filters and reshapes one message.
func router(t testing.TB) func(payload []byte) []byte {
	where := mustYAML(t, "x: value.temp > 20")
	shape := mustYAML(t, "x: {device: value.device, seq: value.seq, temp: value.temp}")
	decoder, s := format.NewDecoder("json"), &Scope{Missing: &Missing{}}
	var out []byte
	return func(payload []byte) []byte {
		var err error
		if s.Value, err = decoder.Decode(payload); err != nil {
			t.Fatal(err)
		}
		if ok, err := where.Test(s); err != nil || !ok {
			return nil
		}
		if out, _, err = shape.AppendDatum(out[:0], s); err != nil {
			t.Fatal(err)
		}
		return out
	}
}

func TestRouteDoesNotAllocate(t *testing.T) {
	route, payload := router(t), telemetry(hot)[1]
	if got := string(route(payload)); got != `{"device":"d7","seq":131,"temp":20.38}` {
		t.Fatalf("got %s", got)
	}
	if n := testing.AllocsPerRun(100, func() { route(payload) }); n != 0 {
		t.Fatalf("%v allocations a message", n)
	}
}

// BenchmarkRoute has every message pass the filter.
func BenchmarkRoute(b *testing.B) {
	payloads := telemetry(hot)
	b.Run("closures", func(b *testing.B) {
		route := router(b)
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			route(payloads[i%len(payloads)])
		}
	})
	// expr's machine at its best: our decoder, only the three fields boxed, and
	// none of the rules for null.
	b.Run("machine", func(b *testing.B) {
		program, err := expr.Compile(`temp > 20 ? {device: device, seq: seq, temp: temp} : nil`)
		if err != nil {
			b.Fatal(err)
		}
		var machine vm.VM
		decoder, env := format.NewDecoder("json"), map[string]any{}
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			v, _ := decoder.Decode(payloads[i%len(payloads)])
			for _, name := range [...]string{"device", "seq", "temp"} {
				field, _ := v.Get(name)
				env[name] = field.Any()
			}
			result, err := machine.Run(program, env)
			if err != nil {
				b.Fatal(err)
			}
			if _, err := json.Marshal(result); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkEval(b *testing.B) {
	s := scopeOf(b, `{"temp":24.59,"status":" Alarm: lens ","ts":"2026-02-11T08:21:09Z","list":[`+strings.Repeat(`{"v":1.5},`, 99)+`{"v":3}]}`)
	for _, c := range [][2]string{
		{"arithmetic", `value.temp * 1.8 + 32 > 70 && levels[1] == "d1"`},
		{"round", `round(value.temp * 1.8 + 32, 1)`},
		{"text", `(value.status | trim() | lower()) contains "lens"`},
		{"matches", `value.status matches "Alarm: [a-z]+"`},
		{"date", `date(value.ts)`},
		{"unpack", `unpack(payload, 2, "int16le")`},
		{"100 items", `mean(map(filter(value.list, .v > 1), .v))`},
	} {
		b.Run(c[0], func(b *testing.B) {
			p := CompileText(c[1], setting.Pos{}, everything, checker())
			b.ReportAllocs()
			for b.Loop() {
				if _, err := p.Eval(s); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkFill(b *testing.B) {
	template := CompileTemplate("out/{{ value.device }}", setting.Pos{}, Topic, everything, checker())
	call := &message.Call{Placeholders: []message.Placeholder{{Source: "value.device", Datum: value.String("d17").Datum()}}}
	var out []byte
	b.ReportAllocs()
	for b.Loop() {
		var err error
		if out, err = template.Fill(out[:0], call); err != nil {
			b.Fatal(err)
		}
	}
}
