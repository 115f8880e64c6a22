package main

import (
	"fmt"
	"iter"
	"slices"
	"time"
)

const (
	shiftKeys     = 10_000
	shiftReadings = 50 // of each key in a window
	readingGap    = 12 // seconds
	shiftLength   = shiftReadings * readingGap
	// headStart is the place of a key's first reading in its window. With it, the last
	// reading of each round is just past the grace of a window, and so closes it.
	headStart = 5
)

// place is where in its key's true series message n belongs. Of each ten readings,
// one arrives after its successor.
func place(n int) int {
	p := n/shiftKeys + headStart
	switch p % 10 {
	case 7:
		return p + 1
	case 8:
		return p - 1
	}
	return p
}

func isRunning(s stream, key, place int) bool { return s.hundredths(place*shiftKeys+key) > 1500 }

func partsEachReading(key int) int { return 1 + key%7 }

// shifts gives each key's running time and parts for each window of the messages' own time.
// A result's seq is the start of its window, temp the seconds, and extra the parts.
func (w *workload) shifts() {
	// A time in the future would count as the arrival.
	start := int(time.Now().Add(-24 * time.Hour).Truncate(time.Hour).Unix())
	w.alone, w.devices, w.round = true, shiftKeys, shiftKeys*shiftReadings
	w.Stages = []string{
		decodeJSON,
		"time: value.ts",
		"buffer:",
		fmt.Sprintf("  {every: %ds, grace: %ds, by: topic,", shiftLength, (headStart-1)*readingGap-1),
		"   of: {state: value.state, parts: value.counter}, forward: {state: durations, parts: increase}}",
		`map: {device: "levels[1]", seq: opened.Unix(), temp: "value.state.running ?? 0", extra: value.parts}`,
	}
	w.compose = func(dst []byte, s stream, n int) []byte {
		key, p := n%shiftKeys, place(n)
		dst = appendInt(appendInt(dst, `{"device":"d`, key), `","ts":`, start+p*readingGap)
		dst = appendInt(dst, `,"counter":`, p*partsEachReading(key))
		if isRunning(s, key, p) {
			return append(dst, `,"state":"running","hum":45.1,"site":"north","rssi":-60}`...)
		}
		return append(dst, `,"state":"fault","hum":45.1,"site":"north","rssi":-60}`...)
	}
	w.expect = func(s stream, total int) iter.Seq[row] {
		return func(yield func(row) bool) {
			for i := range total / shiftReadings {
				window, key := i/shiftKeys, i%shiftKeys
				r := row{device: key, seq: start + window*shiftLength}
				for p := max(headStart, window*shiftReadings); p < (window+1)*shiftReadings; p++ {
					if isRunning(s, key, p) {
						r.temp += readingGap
					}
					if p > headStart {
						r.extra += partsEachReading(key)
					}
				}
				if !yield(r) {
					return
				}
			}
		}
	}
	// The window that the last round leaves open closes by itself once the feed is quiet.
	w.settle = func(got []row, total int) []row {
		return slices.DeleteFunc(got, func(r row) bool { return r.seq >= start+total/w.round*shiftLength })
	}
}
