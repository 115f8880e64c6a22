package main

import (
	"cmp"
	"fmt"
	"time"
)

// A target judges Sluice's result in a workload. It returns false if what it
// compares with was not measured.
type target func(all results, own *result) (verdict, bool)

type verdict struct {
	aim, measured string
	met           bool
}

func ratio(least float64, what string, own, other *result) (verdict, bool) {
	if other == nil {
		return verdict{}, false
	}
	got := own.median().rate / other.median().rate
	return verdict{fmt.Sprintf("%g× %s", least, what), fmt.Sprintf("%.2f×", got), got >= least}, true
}

func times(least float64, program string) target {
	return func(all results, own *result) (verdict, bool) {
		return ratio(least, program, own, all.find(own.workload.name, program))
	}
}

func timesOwn(least float64, workload string) target {
	return func(all results, own *result) (verdict, bool) {
		return ratio(least, "its rate in "+workload, own, all.find(workload, sluice))
	}
}

func timesPeer(least float64) target { return timesPeerIn(least, "") }

// timesPeerIn compares with the peers in another workload, if that is named.
func timesPeerIn(least float64, workload string) target {
	return func(all results, own *result) (verdict, bool) {
		var fastest *result
		for _, r := range all {
			if r.workload.name == cmp.Or(workload, own.workload.name) && r.program.peer && r.ok() &&
				(fastest == nil || r.median().rate > fastest.median().rate) {
				fastest = r
			}
		}
		if fastest == nil {
			return verdict{}, false
		}
		return ratio(least, "the fastest peer ("+fastest.program.name+")", own, fastest)
	}
}

func costsAtMost(most float64, workload string) target {
	return func(all results, own *result) (verdict, bool) {
		other := all.find(workload, sluice)
		if other == nil {
			return verdict{}, false
		}
		got := own.median().cpu / other.median().cpu
		return verdict{fmt.Sprintf("at most %g× the CPU time of %s", most, workload), fmt.Sprintf("%.1f×", got), got <= most}, true
	}
}

func within(mib float64) target {
	return func(_ results, own *result) (verdict, bool) {
		got := own.median().memory
		return verdict{fmt.Sprintf("%g MiB", mib), fmt.Sprintf("%.0f MiB", got), got <= mib}, true
	}
}

func underSyncs(most float64) target {
	return func(_ results, own *result) (verdict, bool) {
		s := own.median()
		got := float64(s.median) / float64(s.sync)
		return verdict{
			fmt.Sprintf("median under %g bare syncs of %d µs", most, s.sync.Microseconds()),
			fmt.Sprintf("%.1f syncs: median %d µs, p99 %d µs", got, s.median.Microseconds(), s.p99.Microseconds()),
			got < most,
		}, true
	}
}

func subscribedInASecond(_ results, own *result) (verdict, bool) {
	got := own.median().subscribed
	return verdict{"subscribed within 1 s", got.Round(time.Millisecond).String(), got <= time.Second}, true
}
