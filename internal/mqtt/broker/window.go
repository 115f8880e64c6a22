package broker

import "sluice/internal/mqtt"

// A session's QoS 1 and 2 messages are numbered in the order of its queue, and
// a message's packet id follows from its number. So storing a message also
// fixes its id, and after a crash it goes out again under the same one without
// any commit having been made for the PUBLISH.
const (
	packetIDs = mqtt.MaxID
	// widest is the most numbers between the oldest unfinished message and the
	// newest sent one.
	widest = packetIDs / 2
)

func packetID(number uint64) uint16 { return uint16(number%packetIDs) + 1 }

// stage is the answer that a sent message awaits.
type stage = mqtt.Type

// finished is the stage of a message that awaits nothing more.
const finished stage = 0

// window is a session's position in its queue. It holds no message, as an
// mqtt.Window does: what must go out again is read from the store.
type window struct {
	// oldest is the number of the first message that is not finished, and
	// stages has its stage and those of the later ones.
	oldest uint64
	stages []stage
	// next is the number of the message that the queue gives next. After a
	// reconnect it is back among those that were sent before.
	next uint64
	// flying counts the unfinished messages sent on this connection.
	flying int
}

// upcoming gives the stage of message next, and whether it was sent before.
func (w *window) upcoming() (s stage, sent bool) {
	switch {
	case w.next < w.oldest:
		return finished, true
	case w.next-w.oldest < uint64(len(w.stages)):
		return w.stages[w.next-w.oldest], true
	}
	return finished, false
}

// pass moves on from message next, which is left at stage s.
func (w *window) pass(s stage) {
	if _, sent := w.upcoming(); !sent {
		w.stages = append(w.stages, s)
	} else if w.next >= w.oldest {
		w.stages[w.next-w.oldest] = s
	}
	w.next++
	if s != finished {
		w.flying++
	}
	w.slide()
}

// advance takes the message with this id from one stage to another, and reports
// whether it was at the first.
func (w *window) advance(id uint16, from, to stage) bool {
	i := (uint64(id) + packetIDs - uint64(packetID(w.oldest))) % packetIDs
	if i >= uint64(len(w.stages)) || w.stages[i] != from {
		return false
	}
	w.stages[i] = to
	if to == finished && w.oldest+i < w.next {
		w.flying--
	}
	w.slide()
	return true
}

func (w *window) slide() {
	for len(w.stages) > 0 && w.stages[0] == finished {
		w.stages = w.stages[1:]
		w.oldest++
	}
}
