package main

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
)

const (
	metricsEach = 10
	firstMilli  = 1_700_000_000_000 // the timestamp of message 0
)

// Protobuf is written by hand here, so that the feeder stays cheap and shares no code with Sluice.

func appendVarint(dst []byte, field byte, n int) []byte {
	return binary.AppendUvarint(append(dst, field<<3), uint64(n))
}

func appendDouble(dst []byte, field byte, x float64) []byte {
	return binary.LittleEndian.AppendUint64(append(dst, field<<3|1), math.Float64bits(x))
}

// appendShort appends a field of fewer than 128 bytes.
func appendShort(dst []byte, field byte, content []byte) []byte {
	return append(append(dst, field<<3|2, byte(len(content))), content...)
}

func metricValue(s stream, n, metric int) float64 {
	return float64(s.hundredths(n*metricsEach+metric)) / 100
}

// sparkplug has each node's birth, and then NDATA with aliases only. It gives a line for each metric.
func (w *workload) sparkplug() {
	w.Variant, w.only, w.Filter = "sparkplug", []string{"node-red"}, "spBv1.0/#"
	w.perResult, w.lead = 1.0/metricsEach, 8192
	w.Stages = []string{
		"decode: sparkplug",
		"stages:",
		`  - where: value.kind == "NDATA"`,
		"  - each: value.metrics",
		"  - map: {device: parent.node, seq: value.time.UnixMilli(), temp: value.value, extra: value.name}",
	}
	w.topic = func(dst []byte, s stream, n int) []byte {
		if n < s.devices {
			return appendInt(dst, "spBv1.0/plant/NBIRTH/d", n)
		}
		return appendInt(dst, "spBv1.0/plant/NDATA/d", n%s.devices)
	}
	w.compose = sparkplugPayload
	w.expect = func(s stream, total int) iter.Seq[row] {
		return func(yield func(row) bool) {
			for i := s.devices * metricsEach; i < total*metricsEach; i++ {
				n, metric := i/metricsEach, i%metricsEach
				if !yield(row{n % s.devices, firstMilli + n, metricValue(s, n, metric), metric}) {
					return
				}
			}
		}
	}
}

func sparkplugPayload(dst []byte, s stream, n int) []byte {
	const (
		timestamp, metrics, seq                       = 1, 2, 3         // fields of a payload
		name, alias, datatype, longValue, doubleValue = 1, 2, 4, 11, 13 // of a metric
		int64Type, doubleType                         = 4, 10
	)
	var scratch [32]byte
	isBirth := n < s.devices
	dst = appendVarint(dst, timestamp, firstMilli+n)
	if isBirth {
		m := appendVarint(appendShort(nil, name, []byte("bdSeq")), datatype, int64Type)
		dst = appendShort(dst, metrics, appendVarint(m, longValue, 0))
	}
	for i := range metricsEach {
		m := scratch[:0]
		if isBirth {
			m = appendShort(m, name, fmt.Append(nil, "m", i))
		}
		// Eclipse's JavaScript library reads no value without its type.
		m = appendVarint(appendVarint(m, alias, i+1), datatype, doubleType)
		dst = appendShort(dst, metrics, appendDouble(m, doubleValue, metricValue(s, n, i)))
	}
	return appendVarint(dst, seq, n/s.devices%256)
}
