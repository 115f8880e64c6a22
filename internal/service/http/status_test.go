package http

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

// hangUp stands in a script for a connection that ends with no response.
const hangUp = 0

// scripted answers with these statuses in turn.
func scripted(t *testing.T, header http.Header, codes ...int) *server {
	t.Helper()
	script := make(chan int, len(codes))
	for _, code := range codes {
		script <- code
	}
	close(script)
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		code := <-script
		if code == hangUp {
			panic(http.ErrAbortHandler)
		}
		for name, values := range header {
			w.Header()[name] = values
		}
		w.WriteHeader(code)
	})
}

// live makes calls look as if they had arrived after the service's start.
func live(calls []message.Call) []message.Call {
	for i := range calls {
		calls[i].Time = math.MaxInt64
	}
	return calls
}

func TestEveryStatus(t *testing.T) {
	t.Parallel()
	outages := []int{
		401, 402, 403, 407, 408, 419, 420, 421, 423, 425, 426, 429, 430, 440, 444, 460, 464, 495, 496, 497, 498, 499,
		502, 503, 504, 505, 507, 509, 511, 520, 521, 522, 523, 524, 525, 526, 527, 529, 530, 540, 561, 598, 599,
	}
	far := serve(t, func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:])
		http.Error(w, "no\n\x1bway", code)
	})
	var codes []string
	for code := 200; code <= 600; code++ {
		codes = append(codes, strconv.Itoa(code))
	}
	s, calls := far.open(t, `url: "http://HOST/{{ value }}"`, codes...)
	for i := range live(calls) {
		code, err := 200+i, servicetest.Try(t, s, calls[i:]).Err
		far.next(t)
		switch said := fmt.Sprint("HTTP ", code); {
		case code < 300:
			if err != nil {
				t.Error(err)
			}
		case code < 400:
			servicetest.Failed(t, err, message.IsRejection, said, "success")
		case slices.Contains(outages, code):
			servicetest.Failed(t, err, message.IsOutage, said, "no way")
		case code < 500:
			servicetest.Failed(t, err, message.IsRejection, said, "no way")
		default:
			servicetest.Failed(t, err, message.IsFault, said, "no way")
		}
	}
}

func TestRedirectOfAPostIsNeverSentAgain(t *testing.T) {
	t.Parallel()
	for _, code := range []int{301, 302, 303} {
		far := scripted(t, http.Header{"Location": {"/login"}}, code, code)
		s, calls := far.open(t, `url: http://HOST/in`, "1")
		servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsRejection, far.URL+"/login", fmt.Sprintf("success: [%d]", code))
		s, calls = far.open(t, fmt.Sprintf(`{url: "http://HOST/in", success: [%d]}`, code), "1")
		servicetest.Deliver(t, s, calls)
		if len(far.requests) != 2 {
			t.Errorf("%d requests for 2 calls", len(far.requests))
		}
	}
}

func TestStatusesThatDependOnMore(t *testing.T) {
	t.Parallel()
	wait := http.Header{"Retry-After": {"1"}}
	for name, c := range map[string]struct {
		header http.Header
		codes  []int
		want   message.Severity
	}{
		"409 to a first try":        {nil, []int{409}, message.IsRejection},
		"409 after no answer":       {nil, []int{hangUp, 409, 409}, message.IsOutage},
		"409 after a proxy gave up": {nil, []int{504, 409}, message.IsOutage},
		"409 after a refusal":       {nil, []int{503, 409}, message.IsFault},
		"409 with Retry-After":      {wait, []int{409}, message.IsOutage},
		"413 with Retry-After":      {wait, []int{413}, message.IsOutage},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, calls := scripted(t, c.header, c.codes...).open(t, `url: http://HOST`, "1")
			var err error
			for range c.codes {
				err = servicetest.Try(t, s, live(calls)).Err
			}
			servicetest.Failed(t, err, c.want, "HTTP "+strings.Fields(name)[0])
		})
	}
}

func TestConflictWithATryThatDeliveryDidNotSee(t *testing.T) {
	t.Parallel()
	// The transport sends a request again by itself when a kept connection ends.
	s, calls := scripted(t, nil, 200, hangUp, 409, 409).open(t, `url: http://HOST`, "1", "2", "3")
	servicetest.Deliver(t, s, live(calls)[:1])
	servicetest.Failed(t, servicetest.Try(t, s, calls[1:]).Err, message.IsOutage)
	// The Sluice that ran before may have sent a call that is older than the service.
	calls[2].Time = time.Now().Add(-time.Hour).UnixNano()
	servicetest.Failed(t, servicetest.Try(t, s, calls[2:]).Err, message.IsOutage, "still working")
}

func TestRetryOfABatchKeepsItsKey(t *testing.T) {
	t.Parallel()
	far := scripted(t, nil, 504, 200, 200)
	s, calls := far.open(t, `{url: "http://HOST", batch: 10}`, "1", "2", "3")
	servicetest.Failed(t, servicetest.Try(t, s, calls[:2]).Err, message.IsOutage)
	servicetest.Deliver(t, s, calls)
	for _, want := range []string{"z-1-2-2", "z-1-2-2", "z-3-3-1"} {
		expect(t, far.next(t).Header.Get("Idempotency-Key"), want)
	}
}

func TestSymptomIsSetWhereTheCallMayBeToBlame(t *testing.T) {
	t.Parallel()
	far := scripted(t, nil, hangUp, 409, 429, 403)
	s, calls := far.open(t, `url: http://HOST`, "1")
	for _, want := range []string{"hang-up", "", "", "HTTP 403 Forbidden"} {
		expect(t, message.Sort(servicetest.Try(t, s, calls).Err).Symptom, want)
	}
	far.Close()
	expect(t, message.Sort(servicetest.Try(t, s, calls).Err).Symptom, "")
}

func TestBodyThatNeverEndsDoesNotHoldUpASuccess(t *testing.T) {
	t.Parallel()
	s, calls := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}).open(t, `url: http://HOST`, "1")
	reports := make(chan message.Report, 1)
	go func() { reports <- s.Deliver(t.Context(), calls) }()
	if report := testbed.Receive(t, "the report", reports); report.Done != 1 {
		t.Errorf("%+v", report)
	}
}
