package file

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
)

// feed is a trigger's calls, with delivery's progress through them.
type feed struct {
	calls           []message.Call
	sent, committed int
}

// trial delivers the calls of several triggers through crashes.
type trial struct {
	*machine
	r       *rand.Rand
	config  string
	service *Service
	feeds   []*feed
	clock   time.Time
	failure error
	// want counts the lines that the calls make.
	want map[string]int
}

func (tr *trial) makeCalls(t *testing.T, streams int, csv bool) {
	placeholders := servicetest.Configure[Config](t, tr.dir, tr.config).Placeholders()
	for i := range streams {
		f, stream := &feed{}, servicetest.NewStream(fmt.Sprint("t", i), 1, placeholders)
		for n := range 60 {
			if tr.r.IntN(25) == 0 {
				stream.Last.Run, stream.Last.N = stream.Last.Run+1, 0
			}
			if tr.r.IntN(2) == 0 {
				n = -1 // Equal calls must not be taken for each other.
			}
			file := tr.r.IntN(4)
			line := fmt.Sprintf(`{"f":%d,"n":%d,"z":"end"}`, file, n)
			if f.calls = append(f.calls, stream.Calls(t, line)...); csv {
				line = fmt.Sprintf("%d,%d,end", file, n)
			}
			tr.want[line]++
		}
		tr.feeds = append(tr.feeds, f)
	}
}

// deliverTogether has all batches arrive before the service takes the first.
func deliverTogether(t testing.TB, s *Service, batches [][]message.Call) []message.Report {
	reports := make([]message.Report, len(batches))
	var delivering sync.WaitGroup
	s.mu.Lock()
	for i, batch := range batches {
		delivering.Go(func() { reports[i] = s.Deliver(t.Context(), batch) })
		for s.arriving.Load() <= int64(i) {
			runtime.Gosched()
		}
	}
	s.mu.Unlock()
	delivering.Wait()
	return reports
}

// advance does what delivery does for a batch of one or more triggers, and reports whether calls are left.
func (tr *trial) advance() bool {
	open := slices.DeleteFunc(slices.Clone(tr.feeds), func(f *feed) bool { return f.committed == len(f.calls) })
	if len(open) == 0 {
		return false
	}
	tr.r.Shuffle(len(open), func(i, j int) { open[i], open[j] = open[j], open[i] })
	var batches [][]message.Call
	var sending []*feed
	for _, f := range open[:1+tr.r.IntN(len(open))] {
		end, limit := f.sent, min(len(f.calls), f.sent+1+tr.r.IntN(9))
		for end < limit && f.calls[end].ID.Run == f.calls[f.committed].ID.Run {
			end++
		}
		if end > f.sent {
			batches, sending = append(batches, f.calls[f.sent:end]), append(sending, f)
		}
	}
	for i, report := range deliverTogether(tr.t, tr.service, batches) {
		sending[i].sent, tr.failure = sending[i].sent+report.Done, report.Err
	}
	if len(batches) > 0 && tr.r.IntN(4) > 0 {
		return true
	}
	if tr.service.Sync(tr.t.Context()) == nil && tr.life != 0 && tr.r.IntN(4) > 0 {
		open[0].committed = open[0].sent
	}
	return true
}

func (tr *trial) run(powerCuts bool) {
	for crashes := 0; ; crashes++ {
		tr.service = tr.start(tr.config)
		tr.service.now = func() time.Time { return tr.clock }
		if crashes < 12 {
			tr.life = 1 + tr.r.IntN(40)
		}
		for steps := 0; tr.life != 0; steps++ {
			if !tr.advance() {
				return
			}
			if steps > 2000 {
				tr.t.Fatalf("%s is stuck: %v", tr.config, tr.failure)
			}
			if tr.r.IntN(20) == 0 {
				tr.room = tr.r.IntN(40)
			} else {
				tr.room = -1
			}
			if powerCuts { // Time passes, so a stream may find a torn line that it will not wait for.
				tr.clock = tr.clock.Add(time.Second)
			}
		}
		if powerCuts && tr.r.IntN(2) == 0 {
			tr.cutPower(tr.r)
		}
		for _, f := range tr.feeds {
			f.sent = f.committed
		}
	}
}

func TestEachCallOnceThroughCrashes(t *testing.T) {
	t.Parallel()
	configs := []string{
		`{path: out}`,
		`{path: out, format: csv, columns: [f, n, z]}`,
		`{path: out, rotate: {size: 300}}`,
		`{path: "out{{ value.f }}", max_open: 2}`,
		`{path: "out{{ value.f }}", format: csv, rotate: {size: 100}}`,
	}
	s := openStore(t)
	for seed := range uint64(crashSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			tr := &trial{machine: newMachineOn(t, s), r: rand.New(rand.NewPCG(seed, 1)), config: configs[seed%5], clock: time.Now(), want: map[string]int{}}
			streams, powerCuts := 1+int(seed%3), seed%2 == 0
			tr.makeCalls(t, streams, strings.Contains(tr.config, "csv"))
			tr.run(powerCuts)
			tr.cutPower(tr.r)
			for _, path := range tr.files() {
				for i, line := range strings.Split(tr.read(filepath.Base(path)), "\n") {
					if _, whole := tr.want[line]; whole {
						tr.want[line]--
					} else if !powerCuts && line != "" && (i > 0 || line != "f,n,z") {
						t.Errorf("%s: %s has the broken line %q", tr.config, path, line)
					}
				}
			}
			for line, missing := range tr.want {
				if missing != 0 {
					t.Errorf("%s: %s is there %+d times too often", tr.config, line, -missing)
				}
			}
		})
	}
}

const crashSeeds = 30

func TestRecovery(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ found, want string }{
		"all was written":           {"10\n11\n12\n13\n", "10\n11\n12\n13\n"},
		"a torn line":               {"10\n11\n1", "10\n11\n12\n13\n"},
		"a line that lacks its end": {"10\n11\n12", "10\n11\n12\n13\n"},
		"zeros at the end":          {"10\n11\n1\x00\x00\x00", "10\n11\n1\x00\x00\x00\n12\n13\n"},
		"zeros in the middle":       {"10\n\x00\x00\n12\n13\n", "10\n\x00\x00\n12\n13\n11\n"},
		"zeros, and no last end":    {"10\n\x00\x00\n12\n13", "10\n\x00\x00\n12\n13\n11\n"},
		"a stranger's lines":        {"10\nx\n11\ny11\n12\nz", "10\nx\n11\ny11\n12\nz\n13\n"},
		"emptied":                   {"", "11\n12\n13\n"},
		"another file":              {"a longer line\n", "a longer line\n11\n12\n13\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			s, calls := m.start(`path: out`), servicetest.NewStream("hot", 1, nil).Calls(t, "10", "11", "12", "13")
			servicetest.Deliver(t, s, calls[:1])
			must(t, s.Sync(t.Context()))
			servicetest.Deliver(t, s, calls[1:])
			m.write("out", c.found)
			servicetest.Deliver(t, m.start(`path: out`), calls)
			m.expect("out", c.want)
		})
	}
}

func TestTriggersThatShareAFileShareOneCommitAndNeedNoSync(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	s := m.start(`path: out`)
	servicetest.Deliver(t, s, servicetest.NewStream("first", 1, nil).Calls(t, "0"))
	var batches [][]message.Call
	for i := range 50 {
		batches = append(batches, servicetest.NewStream(fmt.Sprint("t", i), 1, nil).Calls(t, "1"))
	}
	commits, syncs := m.commits, m.syncs
	for _, report := range deliverTogether(t, s, batches[:40]) {
		must(t, report.Err)
	}
	if m.commits != commits+1 || m.syncs != syncs {
		t.Errorf("%d commits and %d syncs", m.commits-commits, m.syncs-syncs)
	}
	// Those that come after the crash must not take the equal lines of the others.
	slices.Reverse(batches)
	deliverTogether(t, m.start(`path: out`), batches)
	m.expect("out", "0\n"+strings.Repeat("1\n", 50))
}

func TestCallsThatExpiredAfterACrashAreSkipped(t *testing.T) {
	t.Parallel()
	m, calls := newMachine(t), servicetest.NewStream("hot", 1, nil).Calls(t, "1", "2", "3", "4")
	servicetest.Deliver(t, m.start(`path: out`), calls[:3])
	servicetest.Deliver(t, m.start(`path: out`), calls[1:])
	m.expect("out", "1\n2\n3\n4\n")
}

func TestRawWithNoDelimiterRecovers(t *testing.T) {
	t.Parallel()
	const config = `{path: out, format: raw, delimiter: ""}`
	m, calls := newMachine(t), servicetest.NewStream("hot", 1, nil).Calls(t, `"ab"`, `""`, `"ab"`, `"cd"`)
	servicetest.Deliver(t, m.start(config), calls)
	m.write("out", "ababc")
	servicetest.Deliver(t, m.start(config), calls)
	m.expect("out", "ababcd")
}

func TestRestoredStoreSkipsNoNewCall(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	servicetest.Deliver(t, m.start(`path: out`), servicetest.NewStream("hot", 1, nil).Calls(t, "1", "2"))
	servicetest.Deliver(t, m.start(`path: out`), servicetest.NewStream("hot", 2, nil).Calls(t, "1", "2"))
	m.expect("out", "1\n2\n1\n2\n")
}

func TestFormatEditedAfterACrashLosesNothing(t *testing.T) {
	t.Parallel()
	m, calls := newMachine(t), servicetest.NewStream("hot", 1, nil).Calls(t, `"a"`, `"b"`)
	servicetest.Deliver(t, m.start(`path: out`), calls)
	servicetest.Deliver(t, m.start(`{path: out, format: raw}`), calls)
	m.expect("out", "\"a\"\n\"b\"\na\nb\n")
}

func TestTornLineWaitsAMomentForItsTrigger(t *testing.T) {
	t.Parallel()
	m, first, second := newMachine(t), servicetest.NewStream("a", 1, nil).Calls(t, "123"), servicetest.NewStream("b", 1, nil).Calls(t, "4")
	servicetest.Deliver(t, m.start(`path: out`), first)
	m.write("out", "12")
	s, now := m.start(`path: out`), time.Now()
	s.now = func() time.Time { return now }
	servicetest.Failed(t, servicetest.Try(t, s, second).Err, message.IsOutage, "trigger a")
	now = now.Add(2 * ownerWait)
	servicetest.Deliver(t, s, second)
	servicetest.Deliver(t, s, first)
	m.expect("out", "12\n4\n123\n")
}

func TestRotationEndsATornLine(t *testing.T) {
	t.Parallel()
	const config = `{path: out, rotate: {size: 4}}`
	m, first := newMachine(t), servicetest.NewStream("a", 1, nil).Calls(t, "123")
	servicetest.Deliver(t, m.start(config), first)
	m.write("out", "123")
	s := m.start(config)
	must(t, s.load(t.Context()))
	s.now = func() time.Time { return time.Now().Add(2 * ownerWait) }
	servicetest.Deliver(t, s, servicetest.NewStream("b", 1, nil).Calls(t, "4"))
	servicetest.Deliver(t, s, first)
	if got := m.contents(); !slices.Equal(got, []string{"4\n", "123\n"}) {
		t.Errorf("got %q", got)
	}
}

func TestFullDiskIsAnOutageThatLeavesNoTornLine(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	s, calls := m.start(`path: out`), servicetest.NewStream("a", 1, nil).Calls(t, "100", "200")
	m.room = 6
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "free some space")
	servicetest.Failed(t, s.Sync(t.Context()), message.IsOutage)
	m.room = -1
	servicetest.Deliver(t, s, servicetest.NewStream("b", 1, nil).Calls(t, "300"))
	servicetest.Deliver(t, s, calls)
	m.expect("out", "100\n200\n300\n")
}
