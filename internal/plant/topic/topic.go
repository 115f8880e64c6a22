package topic

import (
	"fmt"
	"sync/atomic"
	"time"

	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/schedule"
	"sluice/internal/value"
)

const (
	// A topic that makes the broker hang up maxHangUps times in a row would keep
	// all others from being published, so after a connect it waits for quarantine.
	maxHangUps = 3
	quarantine = 5 * time.Minute
	// A hang-up within hangUpWindow of a refusal counts against the refused topic. Mosquitto
	// 2.0.11 answers a QoS 2 message that its ACL denies with both.
	hangUpWindow = time.Second
)

// Topic is one published topic. An edit of its config makes a new one.
type Topic struct {
	name   string
	table  *Table
	config *Config
	lane   *lane
	gone   bool

	published, stateChanged *event.Signal
	timers                  schedule.Timers

	// woken means that the topic is to be published at the end of this step, and held
	// that its latest value waits for the lane to open.
	woken, held bool
	// earliest is when min_interval allows the next publication, and pause rings
	// then if one is due.
	earliest time.Duration
	pause    *schedule.Timer

	// failure is why the last try failed, and problem why the topic does not
	// work now, which takes in its connection. Expressions read the second.
	failure string
	problem atomic.Pointer[string]
	// payloadFailed means that the newest payload could not be made, which the success
	// of an older one does not mend.
	payloadFailed   bool
	hangUps         int
	hangUpWindowEnd time.Duration

	uuid          string
	count, merged uint64
	last          int64
	// lastPayload has the start of the last payload, and its Size if that is not all.
	lastPayload message.Message
}

// Wake asks for the topic to be published at the end of this step.
func (t *Topic) Wake() {
	if !t.woken {
		t.woken = true
		t.table.woken = append(t.table.woken, t)
	}
}

// publish queues the present payload, or holds the topic until it may go.
func (t *Topic) publish() error {
	t.woken = false
	switch {
	case t.held || t.pause.IsSet():
		t.merged++
	case !t.lane.open():
		t.lane.hold(t)
	case t.table.timers.Now().Steady < t.earliest:
		t.pauseUntil(t.earliest)
	default:
		return t.queue()
	}
	return nil
}

func (t *Topic) pauseUntil(at time.Duration) {
	if t.pause == nil {
		t.pause = t.table.timers.Timer(t.Wake)
	}
	t.pause.Set(at)
}

// reconnect is called when the topic's connection has come up or gone down.
func (t *Topic) reconnect() {
	now := t.table.timers.Now().Steady
	if !t.lane.up && now < t.hangUpWindowEnd {
		t.hangUps++
	}
	t.hangUpWindowEnd = 0
	switch t.updateState(); {
	case !t.lane.up:
	case t.hangUps >= maxHangUps:
		t.held = false
		t.pauseUntil(now + quarantine)
	case t.config.onConnect:
		t.lane.hold(t)
	}
}

// queue builds the payload and puts it in the lane.
func (t *Topic) queue() (err error) {
	c, b, scope, now := t.config, t.lane.filling(), &t.table.scope, t.table.timers.Now()
	t.woken, t.held, t.earliest, scope.Now = false, false, now.Steady+c.MinInterval, now.Wall
	t.pause.Stop()
	payloads := b.payloads
	switch {
	case c.payload != nil && c.Encode.Given():
		var v value.Value
		if v, err = c.payload.Eval(scope); err == nil {
			payloads, err = c.Append(payloads, v)
		}
	case c.payload != nil:
		payloads, _, err = c.payload.AppendDatum(payloads, scope)
	case c.text != nil:
		payloads, err = c.text.Render(payloads, scope)
	}
	if err != nil {
		err = fmt.Errorf("cannot make the payload: %w", err)
		// The broker's older value would pass for fresh.
		if c.Retain && t.lane.retained.Paths[c.Topic] {
			t.lane.obsolete[c.Topic] = true
		}
		t.payloadFailed = true
		t.fail(err.Error())
		return err
	}
	b.add(t, message.Publication{
		Topic: c.Topic, Payload: payloads[len(b.payloads):len(payloads):len(payloads)], Props: c.props, QoS: byte(c.QoS), Retain: c.Retain,
	})
	b.payloads, t.payloadFailed = payloads, false
	return nil
}

// succeed takes the broker's answer that a publication has arrived.
func (t *Topic) succeed(p *message.Publication) {
	t.keepPayload(p.Payload)
	t.count, t.last, t.hangUps = t.count+1, t.table.timers.Now().Wall, 0
	if !t.payloadFailed && t.failure != "" {
		t.fail("")
	}
	t.table.sent = sent{p}
	t.published.Fire(&t.table.sent)
}

func (t *Topic) fail(why string) {
	t.failure = why
	t.updateState()
}

// updateState brings the topic's state up to date.
func (t *Topic) updateState() {
	why := t.failure
	switch {
	case !t.config.scheduled:
		why = unscheduled
	case !t.lane.up:
		why = t.lane.downBecause
	case why == "" && t.config.Expiry > 0 && t.lane.peer.Load().Old:
		why = "the broker does not speak MQTT 5, so its messages never expire; remove expiry and give the connection a lifetime"
	}
	was := t.problem.Load()
	if was != nil && *was == why {
		return
	}
	t.table.version++
	now := event.State{State: why == "", Error: why}
	t.problem.Store(&now.Error)
	if was != nil && (*was == "") != now.State {
		t.stateChanged.Fire(&now)
	}
}

func (t *Topic) stop() {
	t.timers.Stop()
	t.pause.Stop()
	t.gone = true
}

// sent is the body of `published`.
type sent struct{ *message.Publication }

func (s *sent) AppendFields(dst []byte) []byte {
	dst = event.AppendField(dst, "topic", value.String(s.Topic))
	return event.AppendField(dst, "text", value.String(string(s.Payload)))
}
