package expression

import (
	"cmp"
	"testing"

	"sluice/internal/format"
	"sluice/internal/message"
)

// TestPayloadsOfCommonDevices has made-up messages in the formats of common firmware.
func TestPayloadsOfCommonDevices(t *testing.T) {
	for _, c := range []struct{ name, topic, decode, payload, expression, want string }{
		{
			"tasmota energy", "tele/plug_4/SENSOR", "json",
			`{"Time":"2026-02-11T08:15:40","ENERGY":{"TotalStartTime":"2025-06-02T19:04:11","Total":41.207,"Yesterday":0.612,"Today":0.088,"Power":57,"Factor":0.81,"Voltage":231,"Current":0.305}}`,
			`{w: value.ENERGY.Power, kwh: value.ENERGY.Total}`, `{"w":57,"kwh":41.207}`,
		},
		{
			"tasmota bare nan", "tele/shed/SENSOR", "json",
			`{"Time":"2026-02-11T08:16:00","AM2301":{"Temperature":nan,"Humidity":nan},"BMP280":{"Temperature":6.4,"Pressure":1008.2},"TempUnit":"C"}`,
			`[value.AM2301.Temperature, value.BMP280.Temperature]`, `[null,6.4]`,
		},
		{
			"tasmota time without zone", "tele/shed/STATE", "json",
			`{"Time":"2026-07-14T15:20:05","Uptime":"3T04:10:22","POWER":"ON"}`,
			`date(value.Time, "2006-01-02T15:04:05", "Europe/Berlin")`, `"2026-07-14T13:20:05Z"`,
		},
		{
			"tasmota key with hyphen", "tele/tank/SENSOR", "json",
			`{"Time":"2026-02-11T08:17:00","DS18B20-1":{"Id":"0316A27B91FF","Temperature":48.3},"DS18B20-2":{"Id":"0316A27C04FF","Temperature":35.0},"TempUnit":"C"}`,
			`value["DS18B20-1"].Temperature`, `48.3`,
		},
		{
			"tasmota will is not json", "tele/tank/LWT", "json",
			`Offline`,
			`value`, `error: plain text, not JSON`,
		},
		{
			"zigbee2mqtt false is not missing", "zigbee2mqtt/Back door", "json",
			`{"battery":91,"contact":false,"linkquality":120,"voltage":2985}`,
			`[value.contact ?? true, value.action]`, `[false,null]`,
		},
		{
			"zigbee2mqtt missing nested field", "zigbee2mqtt/Hall lamp", "json",
			`{"brightness":180,"linkquality":87,"state":"ON"}`,
			`value.update.installed_version > 0`, `null`,
		},
		{
			"shelly gen1 power", "shellies/shellyplug-s-7C41A2/relay/0/power", "number",
			`63.18`,
			`value`, `63.18`,
		},
		{
			"shelly gen1 relay", "shellies/shelly1-98CDAC20F3B1/relay/0", "string",
			`on`,
			`value == "on"`, `true`,
		},
		{
			"shelly gen2 key with colon", "shellyplus1pm-a8032ab41c70/events/rpc", "json",
			`{"src":"shellyplus1pm-a8032ab41c70","dst":"shellyplus1pm-a8032ab41c70/events","method":"NotifyStatus","params":{"ts":1770797800.42,"switch:0":{"id":0,"apower":412.6}}}`,
			`value.params["switch:0"].apower`, `412.6`,
		},
		{
			"esphome nan", "greenhouse/sensor/soil_temperature/state", "number",
			`nan`,
			`value`, `null`,
		},
		{
			"rtl 433 integer or float", "rtl_433/gateway/events", "json",
			`{"time":"2026-02-11 08:20:13","model":"Nexus-TH","id":143,"channel":2,"battery_ok":1,"temperature_C":-3.000,"humidity":78}`,
			`value.battery_ok == 1 && value.temperature_C == -3`, `true`,
		},
		{
			"things stack frame", "v3/orchard@ttn/devices/field-7/up", "json",
			`{"end_device_ids":{"device_id":"field-7","application_ids":{"application_id":"orchard"},"dev_eui":"70B3D57ED0001A2B"},"received_at":"2026-02-11T08:21:09.123456789Z","uplink_message":{"f_port":2,"f_cnt":318,"frm_payload":"/u3I","rx_metadata":[{"gateway_ids":{"gateway_id":"barn"},"rssi":-97,"snr":6.5}]}}`,
			`let b = fromBase64(value.uplink_message.frm_payload); [unpack(b, 0, "int16") / 100, unpack(b, 2, "uint8")]`, `[-2.75,200]`,
		},
		{
			"things stack omits zero", "v3/orchard@ttn/devices/field-7/up", "json",
			`{"end_device_ids":{"device_id":"field-7","application_ids":{"application_id":"orchard"},"dev_eui":"70B3D57ED0001A2B"},"received_at":"2026-02-11T08:00:02.5Z","uplink_message":{"f_port":2,"frm_payload":"AAAA"}}`,
			`value.uplink_message.f_cnt ?? 0`, `0`,
		},
		{
			"chirpstack frame is bytes not runes", "application/0b9e4c52-31d7-4f60-8a15-6c2d7e9f1a33/device/a84041000181c4d2/event/up", "json",
			`{"deduplicationId":"5d0c1f0e-7a44-4b1c-9a3e-2f6b8c1d9e07","time":"2026-02-11T08:22:31.204+00:00","deviceInfo":{"deviceName":"meter-3","devEui":"a84041000181c4d2"},"devAddr":"01c2f3a4","dr":5,"fCnt":77,"fPort":10,"data":"w6kLuA==","rxInfo":[{"gatewayId":"b827ebfffe10aa01","rssi":-104,"snr":-2.5},{"gatewayId":"b827ebfffe10aa02","rssi":-81,"snr":9}]}`,
			`unpack(fromBase64(value.data), 2, "uint16")`, `3000`,
		},
		{
			"chirpstack best gateway", "application/0b9e4c52-31d7-4f60-8a15-6c2d7e9f1a33/device/a84041000181c4d2/event/up", "json",
			`{"deduplicationId":"5d0c1f0e-7a44-4b1c-9a3e-2f6b8c1d9e07","time":"2026-02-11T08:22:31.204+00:00","deviceInfo":{"deviceName":"meter-3","devEui":"a84041000181c4d2"},"devAddr":"01c2f3a4","dr":5,"fCnt":77,"fPort":10,"data":"w6kLuA==","rxInfo":[{"gatewayId":"b827ebfffe10aa01","rssi":-104,"snr":-2.5},{"gatewayId":"b827ebfffe10aa02","rssi":-81,"snr":9}]}`,
			`max(map(value.rxInfo, .rssi))`, `-81`,
		},
		{
			"owntracks location", "owntracks/van2/phone", "json",
			`{"_type":"location","tid":"v2","lat":48.1371079,"lon":11.5753822,"acc":12,"batt":64,"tst":1770798200}`,
			`value._type == "location" ? [value.lat, value.lon, value.tst] : nil`, `[48.1371079,11.5753822,1770798200]`,
		},
		{
			"victron null", "N/c0619ab1f2e3/system/0/Ac/Grid/L1/Power", "json",
			`{"value": null}`,
			`[value.value, value.value < 10]`, `[null,null]`,
		},
		{
			"victron empty when device leaves", "N/c0619ab1f2e3/pvinverter/20/Ac/Power", "json",
			``,
			`value.value`, `null`,
		},
		{
			"teltonika numeric keys", "352093081234567/data", "json",
			`{"state":{"reported":{"ts":1770798260000,"pr":0,"latlng":"54.701200,25.262400","alt":118,"ang":204,"sat":14,"sp":43,"evt":0,"66":13850,"239":1}}}`,
			`let r = value.state.reported; {volts: r["66"] / 1000, lat: number(split(r.latlng, ",")[0])}`, `{"volts":13.85,"lat":54.7012}`,
		},
		{
			"arduino dtostrf padding", "bench/uno/temp", "number",
			`   7.50`,
			`value`, `7.5`,
		},
		{
			"arduino line ending", "bench/uno/adc", "integer",
			"512\r\n",
			`value`, `512`,
		},
		{
			"arduino overflow word", "bench/uno/flow", "number",
			`ovf`,
			`value`, `error: is not a number`,
		},
		{
			"leading zero is not octal", "bench/counter", "integer",
			`010`,
			`value`, `10`,
		},
		{
			"c string json final nul", "line/3/counter", "json",
			"{\"n\":17}\x00",
			`value.n`, `17`,
		},
		{
			"c string number final nul", "line/3/speed", "number",
			"24.75\x00",
			`value`, `24.75`,
		},
		{
			"json cut off by small buffer", "line/3/status", "json",
			`{"state":"run","rpm":14`,
			`value.rpm`, `error: the JSON ends too early`,
		},
		{
			"dotnet byte order mark", "mes/press1/cycle", "json",
			"\xef\xbb\xbf{\x0d\x0a  \"PartId\": \"A-204\",\x0d\x0a  \"Ok\": true\x0d\x0a}",
			`value.PartId`, `"A-204"`,
		},
		{
			"decimal comma", "scada/tank2/level", "number",
			`18,5`,
			`value`, `error: decimal: ","`,
		},
		{
			"decimal comma in json string", "scada/tank2/reading", "json",
			`{"level":"18,5"}`,
			`number(value.level)`, `error: decimal: ","`,
		},
		{
			"registers by index", "gateway/plc1/regs", "bytes",
			"\x09\x01\x00\x00",
			`[(value[0] * 256 + value[1]) / 10, len(value)]`, `[230.5,4]`,
		},
		{
			"registers signed and float", "gateway/plc1/block", "bytes",
			"\xff\x85\x42\x47\x00\x00",
			`[unpack(value, 0, "int16"), unpack(value, 2, "float32")]`, `[-123,49.75]`,
		},
		{
			"registers frame too short", "gateway/plc1/block", "bytes",
			"\xff\x85\x42",
			`unpack(value, 2, "float32")`, `error: runs past the end of the data`,
		},
		{
			"ids of 64 bits", "meters/m9/reading", "json",
			`{"id":9007199254740993,"eui":18446744073709551615,"ns":1770798300123456789}`,
			`[value.id, value.id == 9007199254740992, value.eui, value.eui > 0, value.ns]`, `[9007199254740993,false,18446744073709551615,true,1770798300123456789]`,
		},
		{
			"array of readings", "logger/7/batch", "json",
			`[{"n":"t1","u":"Cel","v":20},{"n":"rh","u":"%RH","v":55},{"n":"t2","u":"Cel","v":21}]`,
			`mean(map(filter(value, .u == "Cel"), .v))`, `20.5`,
		},
		{
			"keys with dots and spaces", "air/roof", "json",
			`{"pm2.5":8.1,"pm2":{"5":99},"Wind Speed":3.4,"Außen":-1}`,
			`[value["pm2.5"], value["Wind Speed"], value["Außen"]]`, `[8.1,3.4,-1]`,
		},
		{
			"form modules", "boards/b1/readings", "form",
			`m1=10&m2=20`,
			`number(value.m1) + number(value.m2)`, `30`,
		},
		{
			"form with semicolon", "boards/b2/readings", "form",
			`m1=41.3874;2.1686&t=1770798400`,
			`map(split(value.m1, ";"), number(#))`, `[41.3874,2.1686]`,
		},
		{
			"empty number is not zero", "greenhouse/sensor/soil_temperature/state", "number",
			``,
			`value`, `null`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := &message.Message{Topic: c.topic, Payload: []byte(c.payload)}
			v, err := format.NewDecoder(cmp.Or(c.decode, "bytes")).Decode(m.Payload)
			if err == nil {
				v, err = run(c.expression, &Scope{Message: m, Value: v})
			}
			expect(t, c.expression, v.String(), err, c.want)
		})
	}
}
