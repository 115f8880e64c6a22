package broker

import "sluice/internal/mqtt"

// delivery is the next thing to send to a session's client.
type delivery struct {
	mqtt.Publish
	// release means a PUBREL for ID: the client already has the message.
	release bool
	expires int64
	ids     mqtt.Properties
	share   []byte
	blob    *blob
}

// take sets d to the next delivery in memory, if there is one and fewer than
// quota are in flight. The caller calls releaseFinished when it has taken enough.
func (b *Broker) take(s *session, quota int, d *delivery) bool {
	for len(s.parts) > 0 {
		p := s.parts[0]
		picked, rest := readPick(p.picks)
		offset, qos := p.offset+picked.distance, picked.flags&pickQoS
		if qos > 0 && !s.maySend(quota) {
			return false
		}
		d.ids, d.share, d.blob = picked.ids, picked.share, p.blob
		var err error
		d.expires, err = readTimed(p.blob.data[min(uint(offset), uint(len(p.blob.data))):], &d.Message)
		d.QoS, d.Retained, d.Duplicate, d.ID, d.release = qos, picked.flags&pickRetain != 0, false, 0, false
		if err != nil {
			b.warn("a queued message is lost", "client", s.label, "error", err)
		}
		send := b.number(s, p.batch, d, err == nil)
		if send && s.keepsCopies && qos == 1 && d.share != nil {
			s.keepCopy(d)
		}
		p.offset, p.picks = offset, rest
		if len(p.picks) == 0 {
			s.finishReading(p)
			b.memory.pop(s)
		}
		if send {
			return true
		}
	}
	return false
}

// number gives d its place in the window, and reports whether it is to be sent.
func (b *Broker) number(s *session, batch uint64, d *delivery, whole bool) bool {
	awaits, sent := s.window.upcoming()
	if d.QoS == 0 {
		awaits, sent = finished, batch != 0 && batch <= s.stale
	} else {
		d.ID, d.Duplicate = packetID(s.window.next), sent || batch != 0 && batch <= s.maybeSent
		d.release = awaits == mqtt.PUBCOMP
	}
	send := whole && (!sent || awaits != finished)
	// The client may hold the id of a QoS 2 message that it was sent, so that one
	// has to run its course (MQTT-4.3.3-7).
	if send && expired(b.clock, &d.Message, d.expires) && (d.QoS < 2 || !d.Duplicate) {
		b.counts.Expired++
		send = false
	}
	switch {
	case d.QoS == 0:
	case !send:
		s.window.pass(finished)
	case sent:
		s.window.pass(awaits)
	default:
		s.window.pass(mqtt.FirstAnswer(d.QoS))
	}
	return send
}

// maySend reports whether the next numbered message may be sent. An id comes
// round again only once the store knows that its last use is over.
func (s *session) maySend(quota int) bool {
	w := &s.window
	return w.inFlight < quota && s.copiesSize < sessionMemory && w.next < w.oldest+maxWindow &&
		(!s.persistent() || w.next < s.savedOldest+packetIDs)
}

func (s *session) finishReading(p *part) {
	if !p.stored {
		return
	}
	if n := len(s.partEnds); n > 0 && s.partEnds[n-1].end == s.window.next {
		s.partEnds[n-1].batch = p.batch
		s.partEnds[n-1].size += p.size
		return
	}
	s.partEnds = append(s.partEnds, partEnd{batch: p.batch, end: s.window.next, size: p.size})
}

// releaseFinished frees the stored parts that are finished. That is committed
// commitLater, not at once: a crash before then costs a QoS 1 duplicate, never a loss.
func (b *Broker) releaseFinished(s *session) {
	s.dropAcknowledgedCopies()
	for len(s.partEnds) > 0 && s.partEnds[0].end <= s.window.oldest {
		m := s.partEnds[0]
		s.partEnds, s.done, s.base, s.stored = s.partEnds[1:], m.batch, m.end, s.stored-m.size
	}
	s.noteProgress()
	switch {
	case s.persistent() && s.window.oldest-s.savedOldest > maxWindow/2:
		b.rounds.save(s)
	case s.done != s.savedDone, s.persistent() && s.window.oldest != s.savedOldest:
		b.rounds.saveSoon(s)
	}
}
