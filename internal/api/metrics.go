package api

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"sluice/internal/engine"
	"sluice/internal/trigger/runner"
)

func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		process, err := registry.Gather()
		return append(process, s.gather()...), err
	}), promhttp.HandlerOpts{})
}

// gather reads the status at each scrape, so metrics cost the path of a message
// nothing. Labels are only ever names from the config. A registry would spend
// far longer on checking and sorting them than this takes.
func (s *Server) gather() []*dto.MetricFamily {
	m := samples{families: map[string]*dto.MetricFamily{}}
	m.with("version", s.version).gauge("build_info", "Always 1; the label has the version.", 1)
	for name, age := range inOrder(s.engine.BacklogAges(context.Background())) {
		m.with("trigger", name).gauge("trigger_backlog_age_seconds",
			"How long its oldest message that is not yet evaluated has waited.", age.Seconds())
	}
	m.status(s.engine.Status())
	return slices.SortedFunc(maps.Values(m.families), func(a, b *dto.MetricFamily) int { return cmp.Compare(*a.Name, *b.Name) })
}

func (m samples) status(s engine.Status) {
	m.gauge("config_ok", "0 while the last reload was refused.", one(s.Config.State))
	m.with("hash", s.Config.Hash).gauge("config_info", "Always 1; the label has the hash of the running config.", 1)
	m.gauge("ready", "1 if messages are taken and acknowledged work is moving, as /readyz says.", one(s.Ready()))
	m.gauge("problems", "How many things are wrong, as sluice status --check lists them.", float64(len(s.Problems)))
	m.gauge("store_up", "1 if the store works and is not full.", one(s.Store.State))
	m.gauge("store_used_bytes", "What backlogs, dead letters, broker queues and the devices' history take.", float64(s.Store.Used))
	m.gauge("store_limit_bytes", "limits.disk.", float64(s.Store.Limit))
	m.gauge("store_free_bytes", "The free space on the data directory's disk.", float64(s.Store.Free))
	m.summary("store_commit_seconds", "The time that commits take.", uint64(s.Store.Commits), s.Store.CommitSeconds)
	m.cluster(s.Cluster)
	for name, connection := range inOrder(s.Connections) {
		m.with("connection", name).connection(&connection)
	}
	for name, trigger := range inOrder(s.Triggers) {
		m.with("trigger", name).trigger(&trigger)
	}
	for name, service := range inOrder(s.Services) {
		m.with("service", name).gauge("service_up", "1 if the service works.", one(service.State))
	}
	for name, server := range inOrder(s.Servers) {
		m.with("server", name).gauge("server_up", "1 if the server answers.", one(server.State))
	}
	for name, node := range inOrder(s.Sparkplug) {
		m.with("sparkplug", name).gauge("sparkplug_up", "1 if the Sparkplug edge node is online.", one(node.State))
	}
	for name, table := range inOrder(s.Tables) {
		m.with("table", name).gauge("table_up", "1 if the table's last refresh worked.", one(table.State))
		m.with("table", name).gauge("table_rows", "The table's rows.", float64(table.Rows))
	}

	// There can be many thousands of these, so they are summed.
	qualities := map[string]float64{"good": 0, "stale": 0, "bad": 0}
	for _, point := range s.Points {
		qualities[point.Quality]++
	}
	for quality, count := range inOrder(qualities) {
		m.with("quality", quality).gauge("points", "Points by quality.", count)
	}
	var published uint64
	var failing float64
	for _, topic := range s.Topics {
		published += topic.Published
		failing += one(!topic.State)
	}
	m.counter("topics_published_total", "Publications of all topics.", published)
	m.gauge("topics_failing", "Topics that cannot be published.", failing)
}

func (m samples) connection(c *engine.ConnectionStatus) {
	m.gauge("connection_up", "1 if every session that is needed is connected.", one(c.State))
	if b := c.Broker; b != nil {
		m.gauge("broker_connections", "Clients connected to the embedded broker.", float64(b.Connections))
		m.gauge("broker_sessions", "Its sessions, connected or not.", float64(b.Sessions))
		m.gauge("broker_retained", "Its retained messages.", float64(b.Retained))
		m.gauge("broker_queued_bytes", "Messages that wait on disk for its subscribers.", float64(b.Queued))
		m.gauge("broker_waiting", "Its publishers that are held up.", float64(b.Waiting))
		m.gauge("broker_overflowing", "Its subscribers that are losing their oldest messages.", float64(b.Overflowing))
		m.gauge("broker_keyless", "Its boards that have shown neither a password nor a key.", float64(b.Keyless))
		m.counter("broker_received_total", "Messages that it took.", b.Received)
		m.counter("broker_sent_total", "Messages that it sent.", b.Sent)
		m.counter("broker_refused_total", "Messages that it refused.", b.Refused)
		m.counter("broker_dropped_total", "Copies for subscribers that met a limit.", b.Dropped)
	}
}

func (m samples) trigger(t *engine.TriggerStatus) {
	m.gauge("trigger_up", "1 if the trigger works.", one(t.State))
	m.gauge("trigger_enabled", "1 if its mode is enabled.", one(t.Mode == engine.Enabled))
	m.counter("trigger_received_total", "Messages journaled.", t.Received)
	m.counter("trigger_filtered_total", "Messages that where, dedupe or watch held back.", t.Filtered)
	m.counter("trigger_forgotten_total", "Keys that dedupe or watch forgot at its limit.", t.Forgotten)
	m.counter("trigger_discarded_total", "What was dropped because the config asks for it.", t.Discarded)
	m.counter("trigger_calls_total", "Calls made.", t.Calls)
	m.counter("trigger_sessions_lost_total", "Times that the broker had forgotten its session.", t.SessionsLost)
	m.gauge("trigger_backlog", "Messages journaled and not yet evaluated.", float64(t.Backlog))
	m.gauge("trigger_buffered", "Messages in open buffers.", float64(t.Buffered))
	m.gauge("trigger_dead_letters", "Dead letters that are kept now.", float64(t.Dead))
	m.gauge("trigger_disk_bytes", "What its backlog and dead letters take.", float64(t.Disk))
	for name, d := range inOrder(t.Services) {
		m.with("service", name).delivery(&d)
	}
}

func (m samples) delivery(d *runner.Delivery) {
	m.counter("calls_delivered_total", "Calls that the service took.", d.Delivered)
	m.gauge("calls_pending", "Calls that wait for the service.", float64(d.Pending))
	m.gauge("calls_dead", "Calls that were given up and not replayed.", float64(d.Dead))
	m.gauge("calls_oldest_seconds", "How long the oldest call in hand has waited.", d.Age)
	m.summary("calls_latency_seconds", "The time from a message's arrival to the end of its delivery.", d.Timed, d.Waited)
}

// samples adds metrics that share their labels.
type samples struct {
	families map[string]*dto.MetricFamily
	labels   []*dto.LabelPair
}

func (m samples) with(label, value string) samples {
	return samples{m.families, append([]*dto.LabelPair{{Name: &label, Value: &value}}, m.labels...)}
}

func (m samples) add(name, help string, kind dto.MetricType, metric *dto.Metric) {
	family := m.families[name]
	if family == nil {
		family = &dto.MetricFamily{Name: new("sluice_" + name), Help: new(help), Type: new(kind)}
		m.families[name] = family
	}
	metric.Label, family.Metric = m.labels, append(family.Metric, metric)
}

func (m samples) gauge(name, help string, v float64) {
	m.add(name, help, dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: &v}})
}

func (m samples) counter(name, help string, v uint64) {
	m.add(name, help, dto.MetricType_COUNTER, &dto.Metric{Counter: &dto.Counter{Value: new(float64(v))}})
}

func (m samples) summary(name, help string, count uint64, sum float64) {
	m.add(name, help, dto.MetricType_SUMMARY, &dto.Metric{Summary: &dto.Summary{SampleCount: &count, SampleSum: &sum}})
}

// inOrder keeps the lines of one scrape where they were in the last.
func inOrder[V any](elements map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, name := range slices.Sorted(maps.Keys(elements)) {
			if !yield(name, elements[name]) {
				return
			}
		}
	}
}

func one(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
