package value

import "testing"

func TestTooManyValuesAreRefused(t *testing.T) {
	s := scanner{maxDepth: MaxDepth, maxItems: 3}
	for payload, refused := range map[string]bool{`[1,2,3]`: false, `[1,2,3,4]`: true, `{"a":[1,2],"b":3}`: true} {
		if _, err := s.parse([]byte(payload)); (err != nil) != refused {
			t.Errorf("%s: got %v", payload, err)
		}
	}
}

func TestCloneOutlivesPayloadAndDecoder(t *testing.T) {
	const doc = `{"name":"a\tb","plain":"text","list":[1.5,{"n":22}]}`
	d, payload := new(Decoder), []byte(doc)
	v, err := d.JSON(payload)
	if err != nil {
		t.Fatal(err)
	}
	kept := v.Clone()
	clear(payload)
	if _, err := d.JSON([]byte(`{"x":"\n\n\n","y":[[7,8],{"z":9}]}`)); err != nil {
		t.Fatal(err)
	}
	if kept.String() != doc {
		t.Fatalf("got %v", kept)
	}
}
