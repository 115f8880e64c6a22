package value

import (
	"bytes"
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"sluice/internal/wire"
)

// checkWritten checks what every value promises of its written forms.
func checkWritten(t *testing.T, v Value) {
	t.Helper()
	out := v.AppendJSON(nil)
	var compact bytes.Buffer
	if err := json.Compact(&compact, out); err != nil || compact.String() != string(out) || !utf8.Valid(out) {
		t.Fatalf("%q is not valid compact JSON: %v", out, err)
	}
	// A clone formats its numbers afresh, and a stored form keeps every type.
	r := wire.NewReader(v.Clone().Append(nil))
	back, err := Read(&r)
	if err != nil || r.Len() != 0 || back.Kind() != v.Kind() || !Equal(back, v) || back.String() != string(out) {
		t.Fatalf("%v came back as %v, %v", v, back, err)
	}
}

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		telemetry, ` [1.50, -0, 1e-7, 0.000000000000001, 123456789012345678901234, true, null] `, `{"a":1,"a":{"":[]}}`, `"\ud83d\ude00\ud800\u00e9\n"`,
		"\"\xff\x7f\"", `[nan]`, `01`, `-`, `1.`, `"\u+123"`, `{"a" :1 , "b": "c"}`, "\"12345678\x1f\"",
	} {
		f.Add([]byte(seed))
	}
	notFinite := regexp.MustCompile(`(?i)nan|inf`)
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := ParseJSON(data)
		switch valid := json.Valid(data); {
		case err != nil && valid && utf8.Valid(data) && !strings.Contains(err.Error(), "limit"):
			t.Fatalf("%q was refused: %v", data, err)
		case err != nil:
			return
		case !valid && !notFinite.Match(data):
			t.Fatalf("%q was taken as %v", data, v)
		}
		checkWritten(t, v)
		var got, want any
		if json.Unmarshal(data, &want) != nil {
			return // It has nan, or a number too large for a float.
		}
		if err := json.Unmarshal(v.AppendJSON(nil), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q was read as %v", data, v)
		}
	})
}

func FuzzStoredForm(f *testing.F) {
	f.Add([]byte("\x0a\x02\x02\x02\x05\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := wire.NewReader(data)
		if v, err := Read(&r); err == nil && !json.Valid(v.AppendJSON(nil)) {
			t.Fatalf("the stored form %q gave %v", data, v)
		}
	})
}
