package sparkplug

import (
	"math"
	"strings"
	"testing"
	"time"

	"sluice/internal/expression"
	"sluice/internal/format/codec"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/plant/point"
	"sluice/internal/value"
)

// The sessions of an edge node are tested in package engine, against Eclipse's library.

func TestAPointsValueDecidesItsType(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		v        value.Value
		dataType payload.Type
	}{
		{value.Null(), payload.Double},
		{value.Int(-21), payload.Double},
		{value.Float(1e300), payload.Double},
		{value.Int(-1<<53 - 1), payload.Int64},
		{value.Uint(math.MaxUint64), payload.UInt64},
		{value.Bool(false), payload.Boolean},
		{value.String("7"), payload.String},
		{value.Bytes([]byte("7")), payload.Bytes},
		{value.Time(time.UnixMilli(1256102875335)), payload.DateTime},
	} {
		m := &metric{name: "m"}
		m.settleType(c.v)
		p, _ := payload.Parse(m.append(nil, &expression.Reading{Value: c.v, Quality: point.Good}, 1, nil))
		sent, _ := p.Find("m")
		got, err := sent.Value(sent.Type, new(codec.Builder))
		if err != nil || sent.Type != c.dataType || !value.Equal(got, c.v) {
			t.Errorf("%v was sent as the %v %v, %v; want a %v", c.v, sent.Type, got, err, c.dataType)
		}
	}
}

func TestAPointThatKeepsChangingItsTypeCausesFewBirths(t *testing.T) {
	t.Parallel()
	m, births := &metric{}, 0
	for i := range 100 {
		if v := []value.Value{value.Int(1), value.String("off"), value.Bool(true)}[i%3]; !m.holds(v) {
			m.settleType(v)
			births++
		}
	}
	if births != 4 || m.born != payload.String {
		t.Errorf("%d births, and the type %v", births, m.born)
	}
}

func TestAFullQueueKeepsEachPointsLatestValueInOrder(t *testing.T) {
	t.Parallel()
	var q queue
	busy, quiet, large := &metric{}, &metric{}, value.String(strings.Repeat("x", 1<<20))
	for i := range int64(100) { // The clock runs backwards.
		q.add(busy, &expression.Reading{Value: large, ChangeTime: (100 - i) * 1e9})
	}
	q.add(quiet, &expression.Reading{Value: value.Int(1), ChangeTime: 5e9})
	q.add(busy, &expression.Reading{Value: value.Int(2), ChangeTime: 1e9})
	changes := q.take()
	sortByTime(changes)
	if last := changes[len(changes)-1]; len(changes) > 18 || changes[0].metric != quiet || last.reading.Value.Int() != 2 {
		t.Errorf("%d changes, of which the last is %.20v", len(changes), last.reading.Value)
	}
}
