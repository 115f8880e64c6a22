package device

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"sluice/internal/input/event"
	"sluice/internal/mqtt/broker"
	"sluice/internal/storage/sqlite"
)

// bench is a registry with no broker, and ana's sensor probe.
type bench struct {
	*Registry
	t      testing.TB
	config Config
	disk   int64
	key    string
}

func newBench(t testing.TB) *bench {
	t.Helper()
	b := &bench{t: t, disk: 10 << 30, config: Config{Retention: 400 * 24 * time.Hour, Readings: 1_000_000}}
	s, err := sqlite.Open(t.Context(), t.TempDir())
	b.must(err)
	t.Cleanup(func() { b.must(s.Close()) })
	b.Registry, err = Open(t.Context(), Options{
		Store: s, Logger: slog.New(slog.DiscardHandler), Broker: func() *broker.Broker { return nil },
		Disk:   func() int64 { return b.disk },
		Config: func() *Config { return &b.config }, Emit: func(event.Name, event.Body) {}, Announce: func(event.Name, event.Body) {},
	})
	b.must(err)
	b.must(b.Users.Add(t.Context(), "ana", "correct horse"))
	access, err := b.Add(t.Context(), Spec{Name: "probe", User: "ana", Kind: Sensor})
	b.must(err)
	b.key = access.Key
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) same(what string, got, want any) {
	b.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		b.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// send commits readings of probe, as one round of the broker does.
func (b *bench) send(payloads ...string) {
	b.t.Helper()
	probe, _ := b.byName.get("probe")
	effects := make([]broker.Effect, len(payloads))
	for i, payload := range payloads {
		var err error
		effects[i], err = b.Boards.reading(probe, payload)
		b.must(err)
		effects[i].Before()
	}
	b.must(b.options.Store.Commit(b.t.Context(), func(tx *sqlite.Tx) (err error) {
		for _, e := range effects {
			err = cmp.Or(err, e.Store(tx))
		}
		return err
	}))
	for _, e := range effects {
		e.Done()
	}
}

// series sends the numbers from 0 up to n, a step apart.
func (b *bench) series(from time.Time, step time.Duration, n int) {
	b.t.Helper()
	payloads := make([]string, n)
	for i := range payloads {
		payloads[i] = fmt.Sprintf("m1=%d&t=%d", i, from.Add(time.Duration(i)*step).Unix())
	}
	b.send(payloads...)
}

// chart gives each bucket as count:minimum/average/maximum.
func (b *bench) chart(from time.Time, span time.Duration, buckets int) (sums []string) {
	b.t.Helper()
	chart, err := b.History.Chart(b.t.Context(), "probe", "m1", from, from.Add(span), buckets)
	b.must(err)
	for _, bucket := range chart.Buckets {
		sums = append(sums, fmt.Sprintf("%d:%v/%v/%v", bucket.Count, bucket.Minimum, bucket.Average, bucket.Maximum))
	}
	return sums
}

// texts pages through the readings, two at a time.
func (b *bench) texts() (texts []string) {
	b.t.Helper()
	for mark := ""; ; {
		records, err := b.History.Records(b.t.Context(), "probe", "m1", mark, 2)
		if b.must(err); len(records) == 0 {
			return texts
		}
		for _, r := range records {
			texts, mark = append(texts, r.Text), r.Mark()
		}
	}
}

func (b *bench) rows(table string) (n int) {
	b.t.Helper()
	b.must(b.options.Store.DB().QueryRowContext(b.t.Context(), "SELECT count(*) FROM "+table).Scan(&n))
	return n
}

func TestChartsAgreeFromReadingsAndFromRollups(t *testing.T) {
	t.Parallel()
	b, start := newBench(t), time.Now().Add(-24*time.Hour).Truncate(time.Hour)
	b.series(start, time.Minute, 120)
	b.send(fmt.Sprint("m1=text&m2=999&t=", start.Unix()), fmt.Sprint("m1=nan&t=", start.Unix()))
	b.same("by the hour", b.chart(start, 2*time.Hour, 2), "[60:0/29.5/59 60:60/89.5/119]")
	b.same("by two minutes", b.chart(start, 4*time.Minute, 2), "[2:0/0.5/1 2:2/2.5/3]")

	b.config.Readings = 3
	b.must(b.History.sweep(t.Context(), time.Now()))
	b.same("single readings", b.texts(), "[119 118 117]")
	b.same("a chart of thinned readings", b.chart(start, 20*time.Minute, 20), "[10:0/4.5/9 10:10/14.5/19]")
}

func TestALateReadingGoesOnlyIntoTheHistory(t *testing.T) {
	t.Parallel()
	b, late := newBench(t), time.Now().Add(-time.Hour).Unix()
	b.send("m1=3", fmt.Sprint("m1=1&t=", late), fmt.Sprint("m1=2&t=", late))
	b.same("value", b.Module("probe", "m1").Value, 3)
	b.same("history", b.texts(), "[3 2 1]")
	b.send("m1=4&t=17")
	status, err := b.Get(b.t.Context(), "probe")
	b.must(err)
	b.same("with a clock that is not set", status.Modules[0].Value, 4)
	b.same("it says so", strings.Contains(status.Error, "set the board's clock"), true)
}

func TestRetentionAndRemoval(t *testing.T) {
	t.Parallel()
	b, now := newBench(t), time.Now()
	b.series(now.Add(-100*24*time.Hour), time.Minute, sweepRows+500)
	b.send("m1=recent")
	b.must(b.History.sweep(t.Context(), now))
	b.same("within the retention", b.rows("device_readings"), sweepRows+501)
	b.config.Retention = 24 * time.Hour
	b.must(b.History.sweep(t.Context(), now))
	b.same("past it", fmt.Sprint(b.texts(), b.rows("device_rollups")), "[recent] 0")

	b.must(b.Remove(t.Context(), "probe"))
	_, err := b.Add(t.Context(), Spec{Name: "probe", User: "ana", Kind: Sensor})
	b.must(err)
	b.same("a new device of that name", fmt.Sprint(b.texts(), b.Module("probe", "m1").Quality), "[]bad")
	b.must(b.History.sweep(t.Context(), now))
	b.same("rows", b.rows("device_readings")+b.rows("device_modules"), 0)
}

func TestTheHistoryKeepsToHalfOfTheDiskLimit(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	pages := func() (bytes int64) {
		b.must(b.options.Store.DB().QueryRowContext(t.Context(), `SELECT sum(pgsize) FROM dbstat WHERE name IN ('device_readings', 'device_rollups')`).Scan(&bytes))
		return bytes
	}
	b.send("m2=rare")
	payloads := make([]string, 5000)
	for i := range payloads {
		payloads[i] = fmt.Sprintf("m1=%d.25&t=%d", 10000+i, time.Now().Add(time.Duration(i-len(payloads))*5*time.Minute).Unix())
	}
	b.send(payloads...)
	if real := pages(); b.History.Used() < real*8/10 || b.History.Used() > real*12/10 {
		t.Fatalf("it counts %d bytes, and takes %d", b.History.Used(), real)
	}
	b.disk = b.History.Used() / 2
	b.send("m1=20000.25")
	b.same("a sweep is due", len(b.History.sweepDue), 1)
	b.must(b.History.sweep(t.Context(), time.Now()))
	if real := pages(); b.History.Used() > b.disk/2 || real > b.disk*7/10 || real < b.disk/3 {
		t.Fatalf("of %d bytes it counts %d, and takes %d", b.disk, b.History.Used(), real)
	}
	b.same("the newest", b.texts()[:2], "[20000.25 14999.25]")
	rare, err := b.History.Records(t.Context(), "probe", "m2", "", 2)
	b.must(err)
	b.same("a short history", len(rare), 1)
}

func TestHideFindsAKeyAnywhere(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	for _, text := range []string{"", "@", "k=@&m1=2", "ESP32@@X", strings.Repeat("A", 60)} {
		b.same(text, b.hide(strings.ReplaceAll(text, "@", b.key)), strings.ReplaceAll(text, "@", "probe"))
	}
}

func BenchmarkReadings(t *testing.B) {
	b, round := newBench(t), make([]string, 1000)
	for i := range round {
		round[i] = fmt.Sprint("m1=", i)
	}
	for t.Loop() {
		b.send(round...)
	}
	t.ReportMetric(float64(t.N*len(round))/t.Elapsed().Seconds(), "readings/s")
}

func BenchmarkChartOfAYear(t *testing.B) {
	const year = 365 * 24 * time.Hour
	b, start := newBench(t), time.Now().Add(-year)
	b.series(start, 5*time.Minute, int(year/(5*time.Minute)))
	for t.Loop() {
		b.chart(start, year, 500)
	}
}

func BenchmarkPageOf10000Devices(t *testing.B) {
	b := newBench(t)
	for i := range 10_000 {
		b.enter(&device{Spec: Spec{Name: fmt.Sprintf("d%05d", i), User: "ana"}})
	}
	for t.Loop() {
		b.same("found", len(b.List("ana", "d099", "", 100)), 100)
	}
}
