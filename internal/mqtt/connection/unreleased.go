package connection

import (
	"hash/crc32"
	"time"
	"unsafe"

	"sluice/internal/mqtt"
	"sluice/internal/sleep"
	"sluice/internal/wire"
)

// unreleased holds the QoS 2 messages that are in a trigger's journal and whose
// PUBREL has not come. MQTT would have the packet id alone mark a resend
// (MQTT-4.3.3-10), but a broker that has restarted may give the id to another
// message and still report the session as present. So each id has a hash.
type unreleased struct {
	ids mqtt.IDSet
	// hashes lacks the ids that a store of format 1 held.
	hashes map[uint16]uint32
	// doubtful holds the ids that the broker may have forgotten. It may then use one
	// for an equal message, so only a PUBLISH with DUP counts as a resend.
	doubtful mqtt.IDSet
}

// contentHash leaves out the properties, since the expiry interval counts down.
func contentHash(p *mqtt.Publish) uint32 {
	topic := unsafe.Slice(unsafe.StringData(p.Topic), len(p.Topic))
	return crc32.Update(crc32.ChecksumIEEE(topic)+uint32(len(topic)), crc32.IEEETable, p.Payload)
}

// add records a PUBLISH unless it is a resend. reused means that its id was held
// for a different message.
func (u *unreleased) add(p *mqtt.Publish) (resend, reused bool) {
	hash := contentHash(p)
	if !u.ids.Add(p.ID) {
		held, known := u.hashes[p.ID]
		reused = known && held != hash
		resend = !reused && (p.Duplicate || !u.doubtful.Has(p.ID))
		u.doubtful.Remove(p.ID)
	}
	// aedes sometimes never releases an id, and comes round to it again 65,535 messages later.
	if opposite := p.ID + 1<<15; u.ids.Has(opposite) {
		u.doubtful.Add(opposite)
	}
	if u.hashes == nil {
		u.hashes = map[uint16]uint32{}
	}
	u.hashes[p.ID] = hash
	return resend, reused
}

// remove reports whether id was held.
func (u *unreleased) remove(id uint16) bool {
	delete(u.hashes, id)
	u.doubtful.Remove(id)
	return u.ids.Remove(id)
}

// doubtAll reports whether any id was not doubtful before.
func (u *unreleased) doubtAll() (changed bool) {
	for id := range u.ids.All() {
		changed = u.doubtful.Add(id) || changed
	}
	return changed
}

// appendDetails adds what is stored besides the ids. A hash that is unknown is 0.
func (u *unreleased) appendDetails(dst []byte) []byte {
	dst = u.doubtful.Append(dst)
	for id := range u.ids.All() {
		dst = wire.AppendUint(dst, uint64(u.hashes[id]))
	}
	return dst
}

func (u *unreleased) readDetails(r *wire.Reader) {
	u.doubtful.Read(r)
	u.hashes = make(map[uint16]uint32, u.ids.Len())
	for id := range u.ids.All() {
		if hash := uint32(r.Uint()); hash != 0 {
			u.hashes[id] = hash
		}
	}
}

// staleIDLife is how long a link waits for the broker to resend a stored id. NATS
// resends after its ack_wait, by default 30 s, and not when the session resumes.
const staleIDLife = 10 * time.Minute

// staleIDs finds the stored QoS 2 ids that the broker has forgotten, though it
// says that it has the session: the CONNACK that told of a loss never arrived, or
// the broker went back to an older copy of its data.
//
// A broker should begin a link by resending every PUBLISH and PUBREL that is
// unanswered (MQTT-4.4.0-1). So an id is doubtful if it has not come up by the time
// that a new message has been through its whole exchange, or that the link is idle.
type staleIDs struct {
	// unheard holds the stored ids that have not come up on this link.
	unheard mqtt.IDSet
	// firstNew is the id of that new message, or 0.
	firstNew uint16
	// overdue means that the unheard ids have been marked as doubtful.
	overdue bool
}

// expect awaits a resend for each of a member's ids.
func (s *staleIDs) expect(m *member) {
	for id := range m.taken.ids.All() {
		s.unheard.Add(id)
	}
}

// published records a PUBLISH at QoS 2.
func (s *staleIDs) published(p *mqtt.Publish) {
	if s.unheard.Len() > 0 && !s.unheard.Remove(p.ID) && !p.Duplicate && s.firstNew == 0 {
		s.firstNew = p.ID
	}
}

// released records a PUBREL, and reports whether it ends the first new exchange.
func (s *staleIDs) released(id uint16) bool {
	s.unheard.Remove(id)
	return id == s.firstNew
}

// doubtStaleIDs marks the unheard ids as doubtful.
func (in *inbound) doubtStaleIDs() {
	if in.staleIDs.overdue || in.staleIDs.unheard.Len() == 0 {
		return
	}
	in.staleIDs.overdue = true
	for id := range in.staleIDs.unheard.All() {
		for _, m := range in.s.members {
			if m.taken.ids.Has(id) {
				m.taken.doubtful.Add(id)
				m.touched, m.notice = true, noticeNotResumed
			}
		}
	}
	in.s.report()
	sleep.Wake(in.work)
}

// forgetStaleIDs drops the ids that are still unheard after staleIDLife.
func (in *inbound) forgetStaleIDs() {
	if !in.staleIDs.overdue || time.Since(in.link.began) < staleIDLife {
		return
	}
	for id := range in.staleIDs.unheard.All() {
		for _, m := range in.s.members {
			m.touched = m.taken.remove(id) || m.touched
		}
	}
	in.staleIDs = staleIDs{}
	sleep.Wake(in.work)
}
