package connection

import (
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

// strayRound is how many ids are released before their answers are awaited. A
// broker may drop what it has to send beyond about a thousand packets.
const strayRound = 512

// strays frees the QoS 2 packet ids that the broker holds and the ledger does not
// know of, as after the store was lost or restored. The broker would take new
// publications under them for repeats (MQTT-4.3.3-10), and counts them toward its
// Receive Maximum. They may be any, so each id gets a PUBREL, which must be
// answered either way (MQTT-4.3.3-11). A clean start would do it at once, but
// would also end the flights that are known, and what waits for triggers there.
type strays struct {
	// possible holds back QoS 2 until all ids are released.
	possible bool
	// wanted means that a publication waits for that.
	wanted bool
	// The ids up to freed are done, and asked has those of the present round.
	freed int
	asked mqtt.IDSet
}

// bar reports whether QoS 2 must wait.
func (s *strays) bar() bool {
	s.wanted = s.possible
	return s.possible
}

// releaseStrays begins the next round, if one is due.
func (o *outbound) releaseStrays(packets []byte) []byte {
	s := &o.strays
	for s.wanted && s.asked.Len() == 0 {
		for id := s.freed + 1; id <= min(s.freed+strayRound, mqtt.MaxID); id++ {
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

// strayFreed takes a PUBCOMP, and reports whether it was for such an id.
func (o *outbound) strayFreed(id uint16) bool {
	if !o.strays.asked.Remove(id) {
		return false
	}
	if o.strays.asked.Len() == 0 {
		o.endRound()
	}
	return true
}

func (o *outbound) endRound() {
	if o.strays.freed += strayRound; o.strays.freed >= mqtt.MaxID {
		o.strays = strays{}
	}
	sleep.Wake(o.wake)
}
