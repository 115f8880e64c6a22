package message_test

import (
	"testing"
	"time"

	"sluice/internal/message"
)

func TestAStoredCallKeepsItsAge(t *testing.T) {
	t.Parallel()
	var got message.Call
	for _, age := range []time.Duration{3 * time.Hour, 0} {
		for _, placeholders := range [][]message.Placeholder{{{Source: "topic"}}, nil} {
			c := message.Call{Time: int64(10 * time.Hour), Age: age, Placeholders: placeholders, Resume: []byte{7}}
			err := got.Unmarshal(c.Marshal())
			if err != nil || got.Caused() != int64(10*time.Hour-age) || len(got.Placeholders) != len(placeholders) || got.Resume[0] != 7 {
				t.Errorf("%+v came back as %+v, %v", c, got, err)
			}
		}
	}
}
