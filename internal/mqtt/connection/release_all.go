package connection

import (
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

// releaseRound is how many ids are released before their answers are awaited. A
// broker may drop what it has to send beyond about a thousand packets.
const releaseRound = 512

// unansweredLimit is the count of unknownIDs.unanswered at which releasing is given up.
const unansweredLimit = 3

// unknownIDs frees the QoS 2 packet ids that the broker holds and the publish state does not
// know of, as after the store was lost or restored. The broker would take new
// publications under them for repeats (MQTT-4.3.3-10), and counts them toward its
// Receive Maximum. They may be any, so each id gets a PUBREL, which must be
// answered either way (MQTT-4.3.3-11). A clean start would do it at once, but
// would also end the flights that are known, and what waits for triggers there.
type unknownIDs struct {
	// possible means that the broker may hold such ids. QoS 2 waits until all are released.
	possible bool
	// wanted means that a publication is waiting, so the releasing should go on.
	wanted bool
	// The ids up to freed are done, and asked has those of the present round.
	freed int
	asked mqtt.IDSet
	// unanswered counts the hang-ups and ping intervals during a round. It matters only
	// until answers is set by the first PUBCOMP.
	unanswered int
	answers    bool
}

// mustWait reports whether QoS 2 must wait.
func (s *unknownIDs) mustWait() bool {
	s.wanted = s.possible
	return s.possible
}

// releaseUnknownIDs begins the next round, if one is due.
func (o *outbound) releaseUnknownIDs(packets []byte) []byte {
	s := &o.unknownIDs
	for s.wanted && s.asked.Len() == 0 {
		for id := s.freed + 1; id <= min(s.freed+releaseRound, mqtt.MaxID); id++ {
			if f := o.window.Get(uint16(id)); f == nil || f.Value.kept == nil {
				s.asked.Add(uint16(id))
				packets = mqtt.AppendAck(packets, mqtt.PUBREL, uint16(id))
			}
		}
		if s.asked.Len() == 0 {
			o.endRound()
		}
	}
	return packets
}

// unknownIDFreed takes a PUBCOMP, and reports whether it was for such an id.
func (o *outbound) unknownIDFreed(id uint16) bool {
	if !o.unknownIDs.asked.Remove(id) {
		return false
	}
	o.unknownIDs.answers = true
	if o.unknownIDs.asked.Len() == 0 {
		o.endRound()
	}
	return true
}

// releaseUnanswered gives up on a broker that hangs up on a PUBREL or ignores it.
// Such a broker has no QoS 2, as RabbitMQ has none, and so holds no ids. MQTT 5
// would have announced that.
func (o *outbound) releaseUnanswered() {
	s := &o.unknownIDs
	if s.answers || s.asked.Len() == 0 || o.link.version == mqtt.V5 {
		return
	}
	s.unanswered++
	if s.unanswered == unansweredLimit {
		*s = unknownIDs{}
		o.lowersQoS2()
		sleep.Wake(o.wake)
	}
}

func (o *outbound) endRound() {
	o.unknownIDs.freed += releaseRound
	if o.unknownIDs.freed >= mqtt.MaxID {
		o.unknownIDs = unknownIDs{}
	}
	sleep.Wake(o.wake)
}
