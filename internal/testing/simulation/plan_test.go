//go:build linux

package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"sluice/internal/mqtt"
)

// Where things are on the model disk. The first two are also folders of each life.
const (
	dataDir   = "data"
	sqlDir    = "sql"
	sqlFile   = sqlDir + "/rows.db"
	outputDir = "/output"
)

// plan is the config that a seed tries.
type plan struct {
	version mqtt.Version
	// qos is that of the messages that come in. Those that go out have 2.
	qos byte
	// localIn and localOut put the triggers, and the mqtt service, on the embedded broker.
	localIn, localOut bool
	singleSession     bool
	file              string
	// exactBuffers means that they close by size alone, so that what each holds is known.
	exactBuffers bool
	// padding is the most noise in a payload. The store keeps large records in another way.
	padding int
	// maxAge lets calls for the exactly-once services expire, until the last life.
	maxAge bool
	// meddling means that between lives the output is renamed, or its path edited.
	meddling bool
	// failingSyncs is the share of syncs, of the store and the output, that fail.
	failingSyncs float64
	// ownDatabase means that the sql service finds a database with a rollback journal.
	ownDatabase bool
	concurrency int
	// powerCuts is the share of crashes that are power cuts. The rest are kills,
	// which leave what is not synced to the mercy of a later cut.
	powerCuts float64
	// triggers has the services of each.
	triggers map[string][]string

	// These shape the trigger plain. between has stages that pass every message on, and
	// send means that a send stage makes its calls.
	numbering numbering
	between   []string
	send      bool
	// device means that a sensor reports too.
	device bool

	// commitEvery is 0 for none, and progressLag for the usual one.
	commitEvery, progressLag time.Duration
}

// numbering is how the trigger plain knows a message's number. At QoS 2 it can count the
// messages itself, and a count that is wrong shows as a message lost or doubled.
type numbering int

const (
	byPayload numbering = iota
	byState
	byPoint
)

func oneOf[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func newPlan(dice *rand.Rand) plan {
	p := plan{
		version: oneOf(dice, mqtt.V5, mqtt.V5, mqtt.V311), qos: oneOf[byte](dice, 1, 2, 2, 2),
		localIn: dice.IntN(3) == 0, localOut: dice.IntN(3) == 0, singleSession: dice.IntN(3) == 0,
		file: oneOf(dice,
			`path: `+outputDir+`/all.jsonl`,
			`path: `+outputDir+`/all.jsonl, rotate: {size: 1500}`,
			`path: "`+outputDir+`/{{ levels[1] }}.jsonl", max_open: 2`),
		ownDatabase: dice.IntN(3) == 0, concurrency: oneOf(dice, 1, 3), powerCuts: oneOf(dice, 0, 0.5, 0.5, 0.5, 0.8, 1, 1, 1),
		triggers: map[string][]string{},
		maxAge:   dice.IntN(4) == 0, meddling: dice.IntN(3) == 0, failingSyncs: oneOf(dice, 0, 0, 0, 0.03),
	}
	p.exactBuffers, p.padding = p.qos == 2 && dice.IntN(2) == 0, oneOf(dice, 0, 0, 600, 2400)
	for _, trigger := range oneOf(dice, []string{"plain"}, []string{"batch"}, []string{"plain", "batch"}, []string{"plain", "batch"}) {
		services := []string{"archive", "out", "hook", "db"}
		dice.Shuffle(len(services), func(i, j int) { services[i], services[j] = services[j], services[i] })
		p.triggers[trigger] = services[:1+dice.IntN(len(services))]
	}
	p.drawStages(dice)
	p.commitEvery = time.Duration(oneOf(dice, 0, 0, 15, 60)) * time.Millisecond
	p.progressLag = time.Duration(oneOf(dice, 0, 5, 20, 100)) * time.Millisecond
	return p
}

func (p *plan) drawStages(dice *rand.Rand) {
	p.send, p.device = dice.IntN(2) == 0, dice.IntN(3) == 0
	if p.qos == 2 && p.triggers["plain"] != nil {
		p.numbering = oneOf(dice, byPayload, byState, byPoint, byPoint)
	}
	choices := []string{`each: "[value]"`, "state: {by: topic, set: {last: value.n}}", "map: value"}
	if p.qos == 2 && p.numbering != byPoint {
		choices = append(choices, "time: value.n + 1700000000, reorder: {by: topic, within: 40ms}")
	}
	for _, i := range dice.Perm(len(choices))[:dice.IntN(len(choices)+1)] {
		p.between = append(p.between, choices[i])
	}
}

func (p *plan) uses(service string) bool {
	return slices.Contains(p.triggers["plain"], service) || slices.Contains(p.triggers["batch"], service)
}

// topics is how many the messages take turns on.
const topics = 3

// bufferSize is when a buffer closes, and cycle the number of messages after
// which all are empty if none closed sooner.
const (
	bufferSize = 3
	cycle      = 21
)

// What happens to message n. Until things are mended, halfway through a seed,
// the poisoned fail in the trigger plain, and services refuse the unwelcome.
func filtered(n int) bool  { return n%7 == 0 }
func poisoned(n int) bool  { return n%11 == 0 }
func unwelcome(n int) bool { return n%5 == 0 }

func (w *world) payload(n int) []byte {
	noise := make([]byte, w.dice.IntN(w.plan.padding+1))
	for i := range noise {
		noise[i] = 'a' + byte(w.dice.IntN(26))
	}
	check := map[bool]string{false: "1", true: "x"}[poisoned(n)]
	return fmt.Appendf(nil, `{"n":%d,"wanted":%t,"check":%q,"noise":"%s"}`, n, !filtered(n), check, noise)
}

// config is the text for one life. Each call's value is a result.
func (l *life) config() string {
	p := &l.plan
	connection := map[bool]string{false: "plant", true: "local"}
	var text strings.Builder
	fmt.Fprintf(&text, "data_dir: %s\nnode: simulation\ncommit_every: %v\n", dataDir, p.commitEvery)
	if p.localIn || p.localOut || p.device {
		text.WriteString("broker: {listen: \"mqtt://127.0.0.1:0\"}\n")
	}
	if !p.localIn || !p.localOut {
		fmt.Fprintf(&text, "connections:\n  plant: {url: \"mqtt://%s\", version: %q, username: %s, single_session: %t}\n",
			l.listener.Addr(), p.version, l.name, p.singleSession)
	}
	text.WriteString("triggers:\n")
	for name, services := range p.triggers {
		fmt.Fprintf(&text, "  %s: {connection: %s, topic: in/+, qos: %d, decode: json, %s}\n",
			name, connection[p.localIn], p.qos, l.stages(name, "["+strings.Join(services, ", ")+"]"))
	}
	p.writePlant(&text)
	const retry = "retry: {delay: 5ms, max_delay: 50ms}"
	once := retry
	if p.maxAge && l.fuse > 0 {
		once += ", max_age: 50ms"
	}
	file := strings.Replace(p.file, "/all.", fmt.Sprintf("/all%d.", l.edits), 1)
	fmt.Fprintf(&text, "services:\n  archive: {file: {%s}, %s}\n", file, once)
	fmt.Fprintf(&text, "  out: {mqtt: {connection: %s, topic: out, qos: 2}, %s}\n", connection[p.localOut], once)
	fmt.Fprintf(&text, "  tally: {point: {set: {total: (points.total.value ?? 0) + 1}}, %s}\n  changes: {go: {}, %[1]s}\n", retry)
	fmt.Fprintf(&text, "  hook: {go: {}, concurrency: %d, %s}\n", p.concurrency, retry)
	fmt.Fprintf(&text, "  db: {sql: {url: \"sqlite:%s\", table: results}, %s}\n", sqlFile, once)
	return text.String()
}

// stages writes a trigger's stages and services.
func (l *life) stages(trigger, services string) string {
	p := &l.plan
	if trigger == "batch" {
		closes := fmt.Sprint("size: ", bufferSize)
		if !p.exactBuffers {
			closes += ", wait: 150ms"
		}
		return `where: value.wanted, buffer: {` + closes + `, by: topic, of: value.n}, map: {by: '"batch"', n: value, id: id}, service: ` + services
	}
	var stages []string
	number := "value.n"
	switch p.numbering {
	case byState:
		stages, number = append(stages, "state: {set: {count: (state.count ?? 0) + 1}}"), "state.count"
	case byPoint:
		// A message that failed in the trigger is replayed with the points as they are then.
		stages, number = append(stages, "send: {to: tally}"), "value.check == 'x' ? value.n : points.total.value"
	}
	stages = append(stages, p.between...)
	if l.mended {
		stages = append(stages, "where: value.wanted")
	} else {
		stages = append(stages, `where: "value.wanted and number(value.check) == 1"`)
	}
	result := `map: {by: '"plain"', n: "[` + number + `]", id: id}`
	if p.send {
		return "stages: [" + strings.Join(stages, ", ") + ", send: {to: " + services + ", " + result + "}]"
	}
	return "stages: [" + strings.Join(stages, ", ") + ", " + result + "], service: " + services
}
