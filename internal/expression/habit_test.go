package expression

import (
	"strings"
	"testing"
	"time"

	"sluice/internal/setting"
)

func TestDigitsThatSpellADateAreNoEpochNumber(t *testing.T) {
	s := scopeOf(t, `{"hour":"2026021108","epoch":"1770798400"}`)
	s.Now = time.Date(2026, 2, 11, 0, 0, 0, 0, time.UTC).UnixNano()
	table(t, s,
		`date("202004050650") → "2020-04-05T06:50:00Z"`,
		`date(202004050650) → "2020-04-05T06:50:00Z"`,
		`date(20200405065012) → "2020-04-05T06:50:12Z"`,
		`date("20200405065012.5") → "2020-04-05T06:50:12.5Z"`,
		`date("20200405065012123") → "2020-04-05T06:50:12.123Z"`,
		`date("20200405", "Europe/Berlin") → "2020-04-04T22:00:00Z"`,
		`date("260211081540") → error: date(x, "060102150405")`,
		`date("201011121314") → error: more than one time`,
		`date("11022026") → error: date(x, "02012006")`,
		`date("260211") → error: its layout`,
		`date(20260211) → error: date(x, "20060102")`,
		`date(value.hour) → error: date(x, "2006010215")`,
		`date(20260211, "20060102") → "2026-02-11T00:00:00Z"`,
		`date(1022026, "02012006") → "2026-02-01T00:00:00Z"`,
		`date(20260211, "s") → "1970-08-23T11:50:11Z"`,
		`date(value.epoch) → "2026-02-11T08:26:40Z"`,
		`date(1770798400123) → "2026-02-11T08:26:40.123Z"`,
		`date(946684800000) → "2000-01-01T00:00:00Z"`,
	)
}

func TestAWrongLayoutIsRefusedWithTheRightOne(t *testing.T) {
	for wrong, right := range map[string]string{
		"YYYY-MM-DD": "2006-01-02", "yyyy-MM-dd'T'HH:mm:ss.SSS": "2006-01-02T15:04:05.000", "DD.MM.YYYY": "02.01.2006",
		"HH:mm": "15:04", "yyyyMMdd": "20060102", "yyyy-mm-dd": "2006-01-02", "%Y-%m-%d %H:%M": "2006-01-02 15:04",
		"Y-m-d H:i:s": "2006-01-02 15:04:05", "RFC3339": time.RFC3339, "2006-MM-DD": "2006-01-02",
		"2026-05-12 13:41:00": "2006-01-02 15:04:05", "12.05.2026": "02.01.2006", "13:41": "15:04", "20260512": "20060102",
		"2006-01-01": "2006-01-02", "15:05": "15:04", "2006-01-02T15:04:05+02:00": time.RFC3339,
		"2006-01-02 15:04:05.SSS": "2006-01-02 15:04:05.000", "2006-01-02 hh:mm:ss": "2006-01-02 15:04:05", "2006-MM-dd": "2006-01-02",
		"2006-01-02 03:04:05": "2006-01-02 15:04:05", "2006-02-01": "2006-01-02",
	} {
		for _, call := range []string{`time.Format("L")`, `date(value.t, "L")`, `date(value.t, "L", "UTC")`} {
			k, text := checker(), strings.Replace(call, "L", wrong, 1)
			CompileText(text, setting.Pos{}, everything, k)
			expect(t, text, "", k.Err(), `error: write "`+right+`"`)
		}
	}
	for _, layout := range []string{
		time.Layout, time.ANSIC, time.UnixDate, time.RFC822Z, time.RFC850, time.RFC1123Z, time.RFC3339Nano, time.Kitchen, time.StampMicro,
		"20060102150405", "2006-01-02 15:00:00", "2006/01/2006-01-02.log", "Monday", "2.1.06", "002", "150405.000", "line7-2006", "Z070000",
	} {
		if err := checkTimeLayout(layout); err != nil {
			t.Error(err)
		}
	}
	table(t, scopeOf(t, `{"layout":"YYYY"}`), `time.Format(value.layout) → error: write "2006"`,
		`date(value.t, "Europe/Berln") → error: not a time zone`, `date(value.t, "m") → error: not a unit`)
}

func TestALayoutThatSaysUTCGivesUTC(t *testing.T) {
	table(t, scopeOf(t, `{"t":"2026-02-11T00:30:00+02:00"}`),
		`date(value.t).Format("2006-01-02T15:04:05Z") → "2026-02-10T22:30:00Z"`,
		`date(value.t).Format("20060102T150405.000Z") → "20260210T223000.000Z"`,
		`date(value.t).Format("15:04 GMT") → "22:30 GMT"`,
		`date(value.t).Format("15:04Z07:00") → "00:30+02:00"`,
		`date(value.t).Format("15:04 MEZ") → "00:30 MEZ"`,
	)
}

func TestListsOfRegistersAndBytes(t *testing.T) {
	table(t, scopeOf(t, `{"r":[16864,49552],"signed":[16864,-15984],"b":[65,224,193,144]}`),
		`unpack(value.r, 0, "float32") → error: fromRegisters(list)`,
		`unpack(value.r[0], 0, "int16") → error: fromRegisters([number])`,
		`crc32(value.b) → error: bytes(list)`,
		`unpack(fromRegisters(value.r), 0, "float32") → 28.094513`,
		`unpack(fromRegisters(value.signed), 0, "float32") → 28.094513`,
		`unpack(fromRegisters(reverse([49552, 16864])), 0, "float32") → 28.094513`,
		`unpack(bytes(value.b), 0, "float32") → 28.094513`,
		`bytes(value.r) → error: use fromRegisters()`,
		`fromRegisters([65536]) → error: not "65536"`,
		`fromRegisters([1, value.none]) → null`,
	)
}

func TestAFieldWithAnOddNameGetsAHint(t *testing.T) {
	table(t, scopeOf(t, `{}`),
		`value.DS18B20-1.Temperature → error: value["DS18B20-1"].Temperature`,
		`round(value.sensors.SHT3X-0x44.Humidity) → error: value.sensors["SHT3X-0x44"].Humidity`,
		`value.living-room.temp * 2 → error: value["living-room"].temp`,
		`value.air.pm2.5 → error: value.air["pm2.5"]`,
		`value.1wire → error: value["1wire"]`,
		`value.order.@id → error: value.order["@id"]`,
		`value.order.#text → error: value.order["#text"]`,
		`value.soap:Body → error: value["soap:Body"]`,
		`value.Living Room → error: a space in its name`,
		`value.a-value.b → null`,
	)
}

func TestATemplateInAStringIsWarnedOf(t *testing.T) {
	for text, warned := range map[string]bool{`"it is {{ value.temp }}"`: true, `"{{ value_json.temp }}"`: false} {
		k := checker()
		CompileText(text, setting.Pos{}, everything, k)
		if (len(k.Warnings()) > 0) != warned {
			t.Errorf("%s: got %v", text, k.Warnings())
		}
	}
}

func TestFormatsInExpressions(t *testing.T) {
	table(t, scopeOf(t, `{"data":"oWF0+0A1gAAAAAAA","doc":"<a id='1'>x</a>"}`),
		`decode(fromBase64(value.data), "cbor").t → 21.5`,
		`decode(value.doc, "xml").a["@id"] → "1"`,
		`decode("<?xml version='1.0' encoding='ISO-8859-1'?><a>ü</a>", "xml").a → "ü"`,
		`decode(encode({a: "ü"}, "xml", {charset: "latin1"}), "xml").a → "ü"`,
		`decode(encode({t: 1}, "json", {compression: "gzip"}), "json", {compression: "gzip"}) → {"t":1}`,
		`decode(fromHex("b043"), "string", {charset: "latin1"}) → "°C"`,
		`hex(encode("°C", "string", {charset: "latin1"})) → "b043"`,
		`map(["[1]", "[2]"], decode(#, "json")) → [[1],[2]]`,
		`decode(value.none, "json") → null`,
		`decode(value.doc, "jsno") → error: did you mean "json"?`,
		`decode(value.doc, value.format) → error: a fixed format`,
		`decode(value.doc, "json", {charst: "latin1"}) → error: did you mean "charset"?`,
		`decode(value, "json") → error: pick the field`,
	)
}
