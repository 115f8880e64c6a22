package main

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/valyala/fastjson"
)

// A row is one result. Fields that a workload does not produce are zero.
type row struct {
	device, seq int
	temp        float64
	extra       int // a fourth field, whose meaning is the workload's
}

func (r row) String() string {
	return fmt.Sprintf("{device d%d, seq %d, temp %v, extra %d}", r.device, r.seq, r.temp, r.extra)
}

// An expectation gives the results that the first total messages must cause.
type expectation func(s stream, total int) iter.Seq[row]

// each expects at most one result for each message.
func each(result func(row) (row, bool)) expectation {
	return func(s stream, total int) iter.Seq[row] {
		return func(yield func(row) bool) {
			for n := range total {
				if r, ok := result(s.reading(n)); ok && !yield(r) {
					return
				}
			}
		}
	}
}

func hot(r row) (row, bool)     { return r, r.temp > 20 }
func all(r row) (row, bool)     { return r, true }
func hotSeq(r row) (row, bool)  { return row{seq: r.seq}, r.temp > 20 }
func noTemp(r row) (row, bool)  { return row{device: r.device, seq: r.seq}, true }
func evenSeq(r row) (row, bool) { return row{seq: r.seq}, r.seq%2 == 0 }
func hotTemp(r row) (row, bool) { return row{temp: r.temp}, r.temp > 20 }

const windowSize = 100

// averages expects the average of each windowSize readings of each device.
func averages(s stream, total int) iter.Seq[row] {
	return func(yield func(row) bool) {
		sums := make([]int, s.devices)
		for n := range total {
			device := n % s.devices
			sums[device] += s.hundredths(n)
			if n/s.devices%windowSize == windowSize-1 {
				if !yield(row{device: device, temp: float64(sums[device]) / 100 / windowSize}) {
					return
				}
				sums[device] = 0
			}
		}
	}
}

// changes expects each device's first state of being hot, and each change of
// it, with a temp of 1 or 0.
func changes(s stream, total int) iter.Seq[row] {
	return func(yield func(row) bool) {
		for n := range total {
			r, isHot := row{device: n % s.devices}, s.hundredths(n) > 2000
			if n >= s.devices && isHot == (s.hundredths(n-s.devices) > 2000) {
				continue
			}
			if isHot {
				r.temp = 1
			}
			if !yield(r) {
				return
			}
		}
	}
}

// How many fields a result may have, and how many a whole message has.
const resultFields, messageFields = 3, 8

// parseRows reads lines that each hold a result or a list of results.
func parseRows(text []byte, mostFields int) ([]row, error) {
	rows := make([]row, 0, countRows(text))
	var parser fastjson.Parser
	for line := range bytes.Lines(text) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		v, err := parser.ParseBytes(line)
		if err != nil {
			return nil, fmt.Errorf("output %.200q: %w", line, err)
		}
		items := []*fastjson.Value{v}
		if v.Type() == fastjson.TypeArray {
			items = v.GetArray()
		}
		for _, item := range items {
			r, err := parseRow(item, mostFields)
			if err != nil {
				return nil, fmt.Errorf("output %.200s: %w", item, err)
			}
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func parseRow(v *fastjson.Value, mostFields int) (r row, err error) {
	if extra := v.Get("extra"); extra != nil {
		mostFields++
		if name := extra.GetStringBytes(); len(name) > 0 { // a letter and a number
			r.extra, err = strconv.Atoi(string(name[1:]))
		} else {
			r.extra, err = extra.Int()
		}
		if err != nil {
			return r, err
		}
	}
	if fields := v.GetObject(); fields == nil || fields.Len() > mostFields {
		return r, fmt.Errorf("not an object of at most %d fields", mostFields)
	}
	if device := v.Get("device"); device != nil {
		r.device, err = parseDevice(string(device.GetStringBytes()))
		if err != nil {
			return r, err
		}
	}
	if seq := v.Get("seq"); seq != nil {
		// Some peers hold every number as a float, and write it with an exponent.
		f, err := seq.Float64()
		if err != nil {
			return r, err
		}
		r.seq = int(math.Round(f))
	}
	if temp := cmp.Or(v.Get("temp"), v.Get("avg")); temp != nil {
		r.temp, err = temp.Float64()
	}
	return r, err
}

func parseDevice(name string) (int, error) {
	if len(name) < 2 || name[0] != 'd' {
		return 0, fmt.Errorf("%q is no device", name)
	}
	return strconv.Atoi(name[1:])
}

// verify fails unless got holds exactly the wanted rows. Rows that differ in seq
// or device may arrive in any order; the others must keep theirs.
func verify(got, want []row) error {
	order := func(a, b row) int { return cmp.Or(a.seq-b.seq, a.device-b.device) }
	for _, rows := range [][]row{got, want} {
		if !slices.IsSortedFunc(rows, order) {
			slices.SortStableFunc(rows, order)
		}
	}
	for i := range min(len(got), len(want)) {
		if g, w := got[i], want[i]; order(g, w) != 0 || g.extra != w.extra || !(math.Abs(g.temp-w.temp) < 1e-6) {
			return fmt.Errorf("wrong output: got %v where %v belongs", g, w)
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("wrong output: got %d results, want %d", len(got), len(want))
	}
	return nil
}
