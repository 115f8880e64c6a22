package runner

import (
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/service/delivery"
	"sluice/internal/storage/outbox"
)

// This file is the trigger.Output of an evaluation, which adds to the next outbox record.

// Call adds a call to the record.
func (e *evaluation) Call(c *message.Call, services []string) {
	if e.plan.Failure != nil {
		e.Dead(c, e.plan.Failure)
		return
	}
	if again := e.plan.again; again != nil {
		at := slices.Index(services, again.service)
		if at < 0 || !again.in.Wants(e.logic, c) {
			return
		}
		e.numbered++
		own := *c
		own.Message.Props = mqtt.Properties(nil).AddExcept(c.Message.Props, mqtt.ResponseTopic) // nobody waits for an answer any more
		c, services, own.ID.N = &own, services[at:at+1], e.numbered
	}
	if e.recording {
		e.events.Call(e.logic.Source())
	}
	if e.replaying != nil || e.plan.again != nil {
		// Or max_age would give the call up again at once.
		c.Time = time.Now().UnixNano()
	}
	own := len(c.Message.Payload) > 0 && len(c.Message.Payload) == len(e.message.Payload) &&
		&c.Message.Payload[0] == &e.message.Payload[0]
	if !slices.Equal(services, e.lastNames) {
		e.lastNames, e.lastIDs = services, e.plan.ids(services...)
		e.lastAwaited = slices.ContainsFunc(e.lastIDs, func(id string) bool { return e.plan.Services[id].IsAwaited() })
	}
	e.awaited, e.lastRun = e.awaited || e.lastAwaited, c.ID.Run
	e.calls.Add(c, outbox.Address{Services: e.lastIDs, Replayed: e.recalled}, own && e.called)
	e.fansOut, e.called, e.recalled = own && e.called, own, false
}

// Dead adds a dead letter to the record.
func (e *evaluation) Dead(c *message.Call, cause error) {
	if again := e.plan.again; again != nil {
		if again.in.Wants(e.logic, c) {
			e.next.Failed++
		}
		return
	}
	if e.recording {
		e.events.Dead(cause.Error())
	}
	letter := delivery.Letter(e.Trigger, "", c, cause)
	if e.replaying != nil {
		letter.Service = e.replaying.Service
	}
	e.letters = append(e.letters, letter)
	e.letterBytes += len(letter.Call) + len(letter.Error)
	e.notices.Do(func() {
		e.Logger.Warn("a message is a dead letter; sluice dead list shows them all", "topic", c.Message.Topic, "error", cause)
	})
}
