package log

import (
	"os"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
)

func TestLines(t *testing.T) {
	for name, c := range map[string]struct{ config, value, want string }{
		"an object":          {`{}`, `{"temp":21.5,"unit":"°C"}`, `plant/a {"temp":21.5,"unit":"°C"}`},
		"control characters": {`{}`, `"a\nb\u001b[2J\u202e\u0085"`, `plant/a a\nb\x1b[2J\u202e\u0085`},
		"a long value":       {`limit: 8`, `"1234567°90"`, `plant/a 1234567… (11 bytes)`},
		"a text":             {`text: "{{ levels[1] }} is at {{ value.temp }}"`, `{"temp":4}`, `a is at 4`},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			config := servicetest.Configure[Config](t, "", c.config)
			calls := servicetest.NewStream("hot", 1, config.Placeholders()).Calls(t, c.value)
			servicetest.Deliver(t, New(config, "screen", &out), calls)
			if want := time.Unix(0, calls[0].Time).Format(time.DateTime) + ".000 screen " + c.want + "\n"; out.String() != want {
				t.Errorf("got %q, want %q", out.String(), want)
			}
		})
	}
}

func TestBytesThatAreNotText(t *testing.T) {
	if got := string(appendVisible(nil, []byte{0xff, 0, 'a'}, 10)); got != `\xff\x00a` {
		t.Error(got)
	}
}

func TestFailedTemplateSparesItsNeighbours(t *testing.T) {
	var out strings.Builder
	config := servicetest.Configure[Config](t, "", `text: "{{ value > 1 }}"`)
	rejected := servicetest.Drain(t, New(config, "screen", &out), servicetest.NewStream("hot", 1, config.Placeholders()).Calls(t, `1`, `"x"`, `2`))
	if len(rejected) != 1 || rejected[1] == nil || strings.Count(out.String(), "\n") != 2 {
		t.Errorf("rejected %v, wrote %q", rejected, out.String())
	}
}

func TestClosedOutputIsAnOutage(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	s := New(servicetest.Configure[Config](t, "", `{}`), "screen", w)
	servicetest.Failed(t, servicetest.Try(t, s, servicetest.NewStream("hot", 1, nil).Calls(t, `1`)).Err, message.IsOutage)
}
