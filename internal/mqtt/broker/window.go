package broker

import "sluice/internal/mqtt"

// A session's QoS 1 and 2 messages are numbered in the order of its queue, and
// a message's packet id follows from its number. So storing a message also
// fixes its id, and after a crash it goes out again under the same one without
// any commit having been made for the PUBLISH.
const (
	packetIDs = mqtt.MaxID
	// maxWindow is the most numbers between the oldest unfinished message and the
	// newest sent one.
	maxWindow = packetIDs / 2
)

func packetID(number uint64) uint16 { return uint16(number%packetIDs) + 1 }

// awaited is the answer that a sent message awaits.
type awaited = mqtt.Type

// finished stands for no answer: the message awaits nothing more.
const finished awaited = 0

// window is a session's position in its queue. It holds no message, as an
// mqtt.Window does: what must go out again is read from the store.
type window struct {
	// oldest is the number of the first message that is not finished, and
	// awaiting has the answer that it and each later one awaits.
	oldest   uint64
	awaiting []awaited
	// next is the number of the message that the queue gives next. After a
	// reconnect it is back among those that were sent before.
	next uint64
	// inFlight counts the unfinished messages sent on this connection.
	inFlight int
}

// upcoming gives the answer that message next awaits, and whether it was sent before.
func (w *window) upcoming() (s awaited, sent bool) {
	switch {
	case w.next < w.oldest:
		return finished, true
	case w.next-w.oldest < uint64(len(w.awaiting)):
		return w.awaiting[w.next-w.oldest], true
	}
	return finished, false
}

// pass moves on from message next, which then awaits s.
func (w *window) pass(s awaited) {
	if _, sent := w.upcoming(); !sent {
		w.awaiting = append(w.awaiting, s)
	} else if w.next >= w.oldest {
		w.awaiting[w.next-w.oldest] = s
	}
	w.next++
	if s != finished {
		w.inFlight++
	}
	w.slide()
}

// advance makes the message with this id await to, if it awaited from, and reports
// whether it did.
func (w *window) advance(id uint16, from, to awaited) bool {
	i := (uint64(id) + packetIDs - uint64(packetID(w.oldest))) % packetIDs
	if i >= uint64(len(w.awaiting)) || w.awaiting[i] != from {
		return false
	}
	w.awaiting[i] = to
	if to == finished && w.oldest+i < w.next {
		w.inFlight--
	}
	w.slide()
	return true
}

func (w *window) slide() {
	for len(w.awaiting) > 0 && w.awaiting[0] == finished {
		w.awaiting = w.awaiting[1:]
		w.oldest++
	}
}
