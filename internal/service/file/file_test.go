package file

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
)

func TestFormats(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config, existing string
		values           []string
		want             string
	}{
		"jsonl":                  {``, "", []string{`{"id":18446744073709551615}`, `"a\nb"`, `null`}, "{\"id\":18446744073709551615}\n\"a\\nb\"\nnull\n"},
		"after an unended line":  {``, "x", []string{`1`}, "x\n1\n"},
		"raw":                    {`format: raw`, "", []string{`"a"`, `[1]`}, "a\n[1]\n"},
		"raw with no delimiter":  {`format: raw, delimiter: ""`, "x", []string{`"a"`, `"b"`}, "xab"},
		"csv":                    {`format: csv`, "", []string{`{"a":1,"b":"x,\"y\""}`, `{"b":[1,2],"a":-2.5}`, `{"b":true,"c":null}`}, "a,b\n1,\"x,\"\"y\"\"\"\n-2.5,\"[1,2]\"\n,true\n"},
		"csv of plain values":    {`format: csv`, "", []string{`1`, `null`}, "value\n1\n\"\"\n"},
		"csv columns":            {`format: csv, columns: [b, a], separator: ";"`, "", []string{`{"a":1,"b":2,"c":3}`}, "b;a\n2;1\n"},
		"csv formulas stay text": {`format: csv`, "", []string{`{"=a":"=1+1"}`, `{"=a":"-5"}`, `{"=a":"-1+cmd"}`, `{"=a":" @x"}`}, "'=a\n'=1+1\n-5\n'-1+cmd\n' @x\n"},
		"csv from a spreadsheet": {`format: csv`, "\uFEFFb,'=a\r\n1,2", []string{`{"=a":4,"b":3}`}, "\uFEFFb,'=a\r\n1,2\n3,4\n"},
		"csv header after zeros": {`format: csv`, "\x00\x00", []string{`{"a":1}`, `{"a":2}`}, "\x00\x00\na\n1\n2\n"},
		"csv header torn again":  {`format: csv`, "\x00\na,", []string{`{"a":1,"b":2}`}, "\x00\na,b\n1,2\n"},
		"csv for Germany":        {`format: csv, separator: ";", decimal: ",", bom: true`, "", []string{`{"r":"Küche","t":21.5}`, `{"r":"-3,5","t":-1.5}`}, "\uFEFFr;t\nKüche;21,5\n\"-3,5\";-1,5\n"},
		"csv with a torn mark":   {`format: csv, bom: true`, "\xef", []string{`{"a":1}`}, "\uFEFFa\n1\n"},
		"csv with a torn header": {`format: csv`, "a,", []string{`{"a":1,"b":2}`}, "a,b\n1,2\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.write("out", c.existing)
			for _, call := range servicetest.NewStream("hot", 1, nil).Calls(t, c.values...) {
				s := m.start("{path: out, " + c.config + "}")
				servicetest.Deliver(t, s, []message.Call{call})
				must(t, s.Close())
			}
			m.expect("out", c.want)
		})
	}
}

func TestFieldWithNoColumnIsRejected(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	rejected := servicetest.Drain(t, m.start(`{path: out, format: csv}`), servicetest.NewStream("hot", 1, nil).Calls(t, `{}`, `{"a":1}`, `{"b":2}`, `{"a":3}`))
	servicetest.Failed(t, rejected[0], message.IsRejection, "empty object")
	servicetest.Failed(t, rejected[2], message.IsRejection, `no column "b"`)
	m.expect("out", "a\n1\n3\n")
}

func TestABatchIsOneWrite(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	s, stream := m.start(`path: out`), servicetest.NewStream("hot", 1, nil)
	servicetest.Deliver(t, s, stream.Calls(t, "0"))
	m.writes, m.syncs, m.commits = 0, 0, 0
	for range 10 {
		servicetest.Deliver(t, s, stream.Calls(t, servicetest.Readings(100)...))
	}
	for range 3 { // The later ones find nothing to do.
		must(t, s.Sync(t.Context()))
	}
	if m.writes != 10 || m.syncs != 1 || m.commits != 1 {
		t.Errorf("%d writes, %d syncs, %d commits; want 10, 1, 1", m.writes, m.syncs, m.commits)
	}
}

func TestTemplatedPath(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	s := m.start(`{path: "by/{{ value }}/out", max_open: 3}`)
	values := []string{`"../up"`, `null`, `"` + strings.Repeat("x", 300) + `"`}
	for i := range 20 {
		values = append(values, fmt.Sprint(i%10))
	}
	rejected := servicetest.Drain(t, s, servicetest.NewStream("hot", 1, s.config.Placeholders()).Calls(t, values...))
	if len(rejected) != 3 || len(s.outputs) > 3 || m.commits > 8 {
		t.Errorf("rejected %v, with %d files open and %d commits", rejected, len(s.outputs), m.commits)
	}
	for i := range 10 {
		m.expect(fmt.Sprintf("by/%d/out", i), fmt.Sprintf("%d\n%[1]d\n", i))
	}
}

func (m *machine) contents() (all []string) {
	for _, path := range m.files() {
		all = append(all, m.read(filepath.Base(path)))
	}
	return all
}

func TestRotateBySizeKeepsTheNewest(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.write("out-mine.csv", "not rotated")
	s := m.start(`{path: out.csv, format: csv, rotate: {size: 12, keep: 2}}`)
	servicetest.Deliver(t, s, servicetest.NewStream("hot", 1, nil).Calls(t, "10", "11", "12", "13", `"above the size"`, "14"))
	if got, want := m.contents(), []string{"value\n12\n13\n", "value\nabove the size\n", "not rotated", "value\n14\n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRotateOnTheClock(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	now, stream := time.Date(2030, 1, 1, 23, 0, 0, 0, time.UTC), servicetest.NewStream("hot", 1, nil)
	m.write("out.jsonl", "0\n")
	must(t, os.Chtimes(m.path("out.jsonl"), now, now.Add(-24*time.Hour)))
	s := m.start(`{path: out.jsonl, rotate: {every: 1d}}`)
	s.now = func() time.Time { return now }
	for _, v := range []string{"1", "2", "3"} {
		servicetest.Deliver(t, s, stream.Calls(t, v))
		now = now.Add(40 * time.Minute)
	}
	m.expect("out-20300101T230000.000Z.jsonl", "0\n")
	m.expect("out-20300102T002000.000Z.jsonl", "1\n2\n")
	m.expect("out.jsonl", "3\n")
}

func TestTwoServicesCannotShareAFile(t *testing.T) {
	t.Parallel()
	m, other := newMachine(t), newMachine(t)
	first := m.start(`path: out`)
	second := New(OS{}, first.config, other.Log)
	servicetest.Deliver(t, first, servicetest.NewStream("a", 1, nil).Calls(t, "1"))
	calls := servicetest.NewStream("b", 1, nil).Calls(t, "2")
	servicetest.Failed(t, servicetest.Try(t, second, calls).Err, message.IsOutage, "a path of its own")
	must(t, first.Close())
	servicetest.Deliver(t, second, calls)
	must(t, second.Close())
	m.expect("out", "1\n2\n")
	if first.config.Traits().OwnFile != m.path("out") {
		t.Error(first.config.Traits().OwnFile)
	}
}

func TestFolderInPlaceOfTheFileIsAnOutage(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	must(t, os.Mkdir(m.path("out"), 0o700))
	servicetest.Failed(t, servicetest.Try(t, m.start(`path: out`), servicetest.NewStream("a", 1, nil).Calls(t, "1")).Err, message.IsOutage, "change path")
}

func TestCheck(t *testing.T) {
	t.Parallel()
	servicetest.Refuses[Config](t, map[string]string{
		`path: logs/`:                             "names no file",
		`{path: a, columns: [x]}`:                 "format: csv",
		`{path: a, format: csv, columns: [x, x]}`: "twice",
		`{path: a, format: csv, separator: ab}`:   "one character",
		`{path: a, rotate: {keep: 3}}`:            "does not say when",
		`{path: /dev/stdout, rotate: {size: 1}}`:  "cannot be rotated",
		`path: "{{ nope }}"`:                      "nope",
		`format: csv`:                             "path",
	})
}

func BenchmarkDeliver(b *testing.B) {
	for name, yaml := range map[string]string{
		"jsonl": `path: out`, "csv": `{path: out, format: csv}`, "1000 files": `path: "by/{{ value.device }}"`,
	} {
		b.Run(name, func(b *testing.B) {
			m := newMachine(b)
			s := servicetest.Closing(b, New(OS{}, servicetest.Configure[Config](b, m.dir, yaml), m.Log))
			calls := servicetest.NewStream("hot", 1, s.config.Placeholders()).Calls(b, servicetest.Readings(1000)...)
			b.ReportAllocs()
			for b.Loop() {
				for i := range calls {
					calls[i].ID.N += 1000
				}
				must(b, s.Deliver(b.Context(), calls).Err)
			}
			b.ReportMetric(float64(b.N*len(calls))/b.Elapsed().Seconds(), "calls/s")
		})
	}
}
