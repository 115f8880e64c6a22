package api_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"sluice/internal/config"
	"sluice/internal/device"
	"sluice/internal/message"
)

// timePages measures requests from end to end, each under the name of its page.
func timePages(b *testing.B, r running, requests [][2]string) {
	for _, request := range requests {
		b.Run(request[0], func(b *testing.B) {
			r.TB = b
			size := 0
			for b.Loop() {
				size = len(r.expect(200, "GET "+request[1], ""))
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/1000/float64(b.N), "ms/op")
			b.ReportMetric(float64(size)/1024, "KiB")
		})
	}
}

// together does many pieces of work, enough at a time for them to share commits.
func together(b testing.TB, count int, work func(i int) error) {
	const workers = 200
	var all sync.WaitGroup
	for first := range workers {
		all.Go(func() {
			for i := first; i < count; i += workers {
				if err := work(i); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}

func BenchmarkPagesWith1000Triggers(b *testing.B) {
	var more strings.Builder
	for i := range 997 {
		fmt.Fprintf(&more, "  t%d: {topic: plant/d%d/telemetry, decode: json, where: value.temp > 20, service: out}\n", i, i)
	}
	r := serve(b, strings.Replace(plant, "triggers:\n", "triggers:\n"+more.String(), 1))
	r.await("GET /readyz", "ok")
	timePages(b, r, [][2]string{
		{"overview", "/api/v1/status"}, {"trigger", "/api/v1/triggers/t500/recent"}, {"listing", "/api/v1/triggers?after=t500"},
		{"edit", "/api/v1/config"}, {"metrics", "/metrics"},
	})
}

func BenchmarkPagesWith10000Devices(b *testing.B) {
	r := serve(b, plant)
	r.addUser("ann")
	r.addUser("bob")
	together(b, 10_000, func(i int) error {
		_, err := r.server.Engine().Devices().Add(b.Context(), device.Spec{Name: fmt.Sprint("d", i), User: "ann", Kind: "sensor"})
		return err
	})
	timePages(b, r, [][2]string{
		{"overview", "/api/v1/status"}, {"list", "/api/v1/devices?limit=50&after=d5"}, {"search", "/api/v1/devices?limit=50&text=d9999"},
		{"user", "/api/v1/devices?limit=50&user=bob"}, {"device", "/api/v1/devices/d5000"},
	})
}

func BenchmarkPagesWith100000DeadLetters(b *testing.B) {
	r := serve(b, plant)
	r.await("GET /readyz", "ok")
	together(b, 100_000, func(i int) error {
		return r.server.Engine().Publish(b.Context(), config.Local, message.Publication{Topic: "a", Payload: fmt.Append(nil, "no JSON ", i), QoS: 1})
	})
	r.await("GET /metrics", `sluice_trigger_dead_letters{trigger="a"} 100000`)
	timePages(b, r, [][2]string{
		{"overview", "/api/v1/status"}, {"first", "/api/v1/dead?limit=50"}, {"last", "/api/v1/dead?limit=50&trigger=a&after=99950"},
		{"letter", "/api/v1/dead/50000"}, {"service-with-none", "/api/v1/dead?limit=50&service=out"}, {"text-with-none", "/api/v1/dead?limit=50&text=nothing"},
	})
}
