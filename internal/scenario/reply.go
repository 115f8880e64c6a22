package scenario

import (
	"fmt"

	"sluice/internal/config/testcase"
	"sluice/internal/input/event"
)

// reply answers the oldest call of a service that has had no reply yet.
func (w *world) reply(r *testcase.Reply) error {
	if s, _ := w.config.Services.Get(r.Service); !s.Traits().Replies {
		return fmt.Errorf("service %s has no response; reply is for http without batch, and exec", r.Service)
	}
	waiting := w.unanswered[r.Service]
	if len(waiting) == 0 {
		return fmt.Errorf("no call to %s waits for a reply%s", r.Service, w.stillHeld(r.Service))
	}
	w.unanswered[r.Service] = waiting[1:]
	name := event.Element{Kind: event.Services, Name: r.Service}.Event(event.Replied)
	w.plant.Reply(name, &event.Reply{Call: &waiting[0].call, Response: r.Response()})
	return nil
}

// announceDeadLetter fires the event of a dead letter, whose message was on topic.
func (t *running) announceDeadLetter(topic string, letter event.DeadLetter) {
	w := t.world
	w.lastLetter++
	letter.ID = w.lastLetter
	if w.plant != nil && event.AnnouncesDeadLetter(topic) {
		name := event.Element{Kind: event.Triggers, Name: t.name}.Event(event.Dead)
		w.followUps = append(w.followUps, func() { w.plant.Emit(name, &letter) })
	}
}
