package connection

import "sluice/internal/mqtt"

// leftovers finds the stored QoS 2 ids that the broker has forgotten, though it
// says that it has the session: the CONNACK that told of a loss never arrived, or
// it went back to an older copy. Each would swallow a message when the broker
// comes to use it again, however much later.
//
// A broker begins a link by resending every PUBLISH and PUBREL that is unanswered
// (MQTT-4.4.0-1). So an id is forgotten if it has not come up by the time that a
// new message has been through its whole exchange, or that the link is idle.
type leftovers struct {
	unheard mqtt.IDSet
	// witness is the id of that new message, or 0.
	witness uint16
}

// expect awaits word of the ids that a member has taken.
func (l *leftovers) expect(m *member) {
	for id := range m.taken.All() {
		l.unheard.Add(id)
	}
}

// published notes a PUBLISH at QoS 2.
func (l *leftovers) published(p *mqtt.Publish) {
	if l.unheard.Len() > 0 && !l.unheard.Remove(p.ID) && !p.Duplicate && l.witness == 0 {
		l.witness = p.ID
	}
}

// released notes a PUBREL.
func (l *leftovers) released(id uint16, members []*member) {
	if l.unheard.Remove(id); id == l.witness {
		l.forget(members)
	}
}

func (l *leftovers) forget(members []*member) {
	for id := range l.unheard.All() {
		for _, m := range members {
			m.touched = m.taken.Remove(id) || m.touched
		}
	}
	*l = leftovers{}
}
